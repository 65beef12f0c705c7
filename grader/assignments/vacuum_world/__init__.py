"""The vacuum-world assignment (San José State)."""
