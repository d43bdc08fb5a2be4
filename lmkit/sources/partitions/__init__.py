"""Data that is visited a partition at a time."""
