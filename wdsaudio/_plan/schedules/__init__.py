"""The ways of dealing an epoch's line to ranks and steps. Each counts its own steps beforehand."""
