"""The `init` command: gives a newcomer something that runs."""
