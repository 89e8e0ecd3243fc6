"""Whole sequences: data sets, and filtering, smoothing, scoring and decoding them."""
