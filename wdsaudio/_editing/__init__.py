"""The public functions that make or change a stored dataset."""
