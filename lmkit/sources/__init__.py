"""Bundled sets and frames: the only reader of the data that users give."""
