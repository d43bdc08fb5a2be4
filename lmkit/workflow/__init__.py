"""A look at the data, before any model."""
