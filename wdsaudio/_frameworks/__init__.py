"""What `wdsaudio.lightning` and `wdsaudio.transformers` are made of."""
