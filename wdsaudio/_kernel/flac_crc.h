// The CRC-16 that ends a FLAC frame.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool ready;
    uint16_t remainders[8][256];  // Of a byte that 0 to 7 zero bytes follow.
} Crc;

// Whether these bytes, as big-endian words and with the CRC at their end, leave no remainder.
bool crc_matches(Crc *crc, const uint32_t *words, uint32_t bytes);
