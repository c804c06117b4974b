"""Scores and the tests on them."""
