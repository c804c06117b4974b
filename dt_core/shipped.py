"""Where the built-in loaders, sample jobs and sample data are."""

from functools import cache
from pathlib import Path


@cache
def shipped_folder(name: str) -> Path:
    """They sit at the top of a checkout, and inside this package once installed."""
    package = Path(__file__).resolve().parent
    installed = package / "_shipped"
    return (installed if installed.is_dir() else package.parent) / name
