"""Number formats, tables and drawing. Nothing here knows of models."""
