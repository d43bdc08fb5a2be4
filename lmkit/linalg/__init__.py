"""The design matrix, least squares and sandwiches. It sees only arrays."""
