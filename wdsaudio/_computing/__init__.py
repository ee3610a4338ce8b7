"""Running a model over a dataset, and keeping or collecting what it gives."""
