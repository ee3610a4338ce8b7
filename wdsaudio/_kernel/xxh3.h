#pragma once

#include <stddef.h>
#include <stdint.h>

// The 64-bit XXH3 of one or more bytes, with seed 0.
uint64_t xxh3(const uint8_t *data, size_t size);
