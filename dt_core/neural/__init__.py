"""Keras networks. Importing any module here but `form` and `architectures` loads Keras."""

import os

# TensorFlow's start-up notes look like errors to most users.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Or JAX would take most of a GPU that a worker process is about to need.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
