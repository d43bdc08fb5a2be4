"""Tests and diagnostics of fitted regressions."""
