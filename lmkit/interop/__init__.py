"""Fits as other libraries hold them."""
