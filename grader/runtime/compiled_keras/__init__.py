"""Run any Keras model on cached TensorFlow graphs of its own steps, without a data pipeline.

This tier takes the calls that the Numba kernels reject. A call that it rejects runs on plain Keras.
"""
