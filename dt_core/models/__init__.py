"""What learns from samples: classic models and networks, behind one contract."""
