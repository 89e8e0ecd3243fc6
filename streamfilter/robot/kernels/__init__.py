"""Numba kernels on a grid's arrays."""
