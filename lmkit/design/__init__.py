"""Learns levels and bases from data, then builds the design columns for any rows."""
