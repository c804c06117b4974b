"""Continuous-time deconvolutional regression (Shain & Schuler 2021, 2024). Only `network` imports Keras."""
