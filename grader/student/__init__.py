"""A student's check of their own work, from the terminal or inside a notebook."""
