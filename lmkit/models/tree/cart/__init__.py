"""Classification and regression trees, on arrays."""
