"""Keras networks. Importing any module here loads Keras."""

import os

# TensorFlow's start-up notes look like errors to most users.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
