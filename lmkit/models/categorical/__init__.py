"""Regression for a response of several classes: multinomial and ordinal."""
