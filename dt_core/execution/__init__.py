"""Where tasks run, and where their records are kept."""
