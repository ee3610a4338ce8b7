"""Check each clip, shuffle, and write tar shards and their index."""
