"""Running a plan: prefetching, workers, devices and ranks."""
