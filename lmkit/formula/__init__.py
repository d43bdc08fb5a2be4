"""Text to syntax tree to terms. Nothing here sees data."""
