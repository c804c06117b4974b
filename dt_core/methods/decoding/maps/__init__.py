"""Decoding at each place of a space."""
