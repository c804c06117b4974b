"""Samples and their attributes: loading, selecting and checking."""
