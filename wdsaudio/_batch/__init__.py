"""One batch: resolve its clips to reads, fill its memory, and assemble it."""
