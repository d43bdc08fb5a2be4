"""Saved models: the file, the values in it, and which fields each record has."""
