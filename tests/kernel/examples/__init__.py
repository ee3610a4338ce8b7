"""Each module's `make_calls()` uses the kernel in any way, always alike, with no real path or descriptor.

Its calls are repeated on each instruction set, where they must give the same bits. Those of up to 128 KiB,
not counting zeros at a buffer's end, also seed the fuzzer.
"""
