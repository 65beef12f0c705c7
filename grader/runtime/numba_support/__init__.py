"""What the Numba kernels for Keras and for PyTorch share. It imports neither framework."""
