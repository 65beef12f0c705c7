"""Numba kernels on the memory of contiguous tensors, which they receive by address."""
