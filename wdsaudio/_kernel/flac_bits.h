// FLAC's bits, most significant first, from bytes that were regrouped as 32-bit words.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SPARE_WORDS 4  // This many words may be loaded from any position up to the end.

typedef struct {
    const uint32_t *words;
    uint32_t position, end;  // In bits. The position never passes the end.
    bool failed;             // A read went past the end, or found something that the format forbids.
} Bits;

static inline uint32_t peek_32(const Bits *bits) {
    const uint32_t *pair = bits->words + bits->position / 32;
    return (uint32_t)(((uint64_t)pair[0] << 32 | pair[1]) << bits->position % 32 >> 32);
}

// Up to 32 bits.
static inline uint32_t take(Bits *bits, uint32_t count) {
    if (count > bits->end - bits->position) {
        bits->failed = true;
        return 0;
    }
    uint32_t value = (uint32_t)((uint64_t)peek_32(bits) >> (32 - count));
    bits->position += count;
    return value;
}

static inline int32_t take_signed(Bits *bits, uint32_t count) {
    uint32_t sign = (uint32_t)((uint64_t)1 << count >> 1);
    return (int32_t)((take(bits, count) ^ sign) - sign);
}

// The number of zeros before the next one.
static inline uint32_t take_unary(Bits *bits) {
    for (uint32_t zeros = 0; !bits->failed; zeros += 32) {
        uint32_t word = peek_32(bits);
        if (word) {
            uint32_t more = (uint32_t)__builtin_clz(word);
            take(bits, more + 1);
            return zeros + more;
        }
        take(bits, 32);
    }
    return 0;
}
