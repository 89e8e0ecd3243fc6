"""Numba kernels on arrays. Nothing here knows of names, config or the time of day."""
