"""What the five DT classes are built from. Nothing here imports them."""

__version__ = "0.2.0"
