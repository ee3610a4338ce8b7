"""From rows to shards: manifests, labels, tars, and the tars of other programs."""
