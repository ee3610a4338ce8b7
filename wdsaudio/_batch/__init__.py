"""From a planned batch to tensors: locate its clips, resolve them to reads, fill arrays, and assemble."""
