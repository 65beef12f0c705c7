"""The output directory: results, marks, mark sheets and the attempt cache."""
