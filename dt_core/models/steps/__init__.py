"""Steps that need a network. Keras and PyTorch load only when one is run."""
