"""The module that notebooks import. It stands alone, and needs only NumPy and Gymnasium."""
