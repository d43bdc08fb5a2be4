"""The least-squares linear discriminant."""
