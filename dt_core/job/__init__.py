"""Job files: reading, validation and defaults."""
