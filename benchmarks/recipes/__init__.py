"""Whole training recipes, from stored FLAC to a batch of features."""
