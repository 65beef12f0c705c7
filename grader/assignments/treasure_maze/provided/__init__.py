"""The modules that notebooks import. Each stands alone, and needs only NumPy."""
