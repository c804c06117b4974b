"""Trained models as files, and their use on other data."""

FORMAT_VERSION = 1
