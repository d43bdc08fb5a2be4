"""What models with coefficients share."""
