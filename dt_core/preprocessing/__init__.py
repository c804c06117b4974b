"""From samples to what a model sees, fitted on training samples only."""
