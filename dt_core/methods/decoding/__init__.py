"""Decoding: classes or values, predicted from patterns."""
