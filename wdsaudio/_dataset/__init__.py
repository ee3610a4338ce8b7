"""Opening stored datasets, and choosing clips from them."""
