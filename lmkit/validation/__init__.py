"""Scoring models on rows that they have not seen, and choosing among them."""
