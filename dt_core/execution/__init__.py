"""Tasks, how they run, and where their records are kept."""
