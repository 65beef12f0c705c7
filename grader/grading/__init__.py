"""The pipeline: attempts, retries, scoring and batches."""
