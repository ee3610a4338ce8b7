// XXH3 has a method of its own for each range of sizes. The constants are those of its specification.
#include "xxh3.h"

#include "lanes.h"

#define STRIPE 64
#define STRIPES_A_BLOCK 16
#define VECTORS (STRIPE / sizeof(Longs))

static const uint64_t PRIMES_32[] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D};
static const uint64_t PRIMES_64[] = {
    0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5,
};
static const uint64_t MIXERS[] = {0x165667919E3779F9, 0x9FB21C651E98DF25};
static const uint64_t SECRET[24] = {
    0xBE4BA423396CFEB8, 0x1CAD21F72C81017C, 0xDB979083E96DD4DE, 0x1F67B3B7A4A44072,
    0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82, 0x8E2443F7744608B8, 0x4C263A81E69035E0,
    0xCB00C391BB52283C, 0xA32E531B8B65D088, 0x4EF90DA297486471, 0xD8ACDEA946EF1938,
    0x3F349CE33F76FAA8, 0x1D4F0BC7C7BBDCF9, 0x3159B4CD4BE0518A, 0x647378D9C97E9FC8,
    0xC3EBD33483ACC5EA, 0xEB6313FAFFA081C5, 0x49DAF0B751DD0D17, 0x9E68D429265516D3,
    0xFCA1477D58BE162B, 0xCE31D07AD1B8F88F, 0x280416958F3ACB45, 0x7E404BBBCAFBD7AF,
};

static uint64_t long_at(const void *data, size_t at) {
    uint64_t value;
    memcpy(&value, (const uint8_t *)data + at, sizeof value);
    return value;
}

static uint64_t word_at(const void *data, size_t at) {
    uint32_t value;
    memcpy(&value, (const uint8_t *)data + at, sizeof value);
    return value;
}

static uint64_t rotated(uint64_t value, int count) { return value << count | value >> (64 - count); }

static uint64_t folded_product(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t avalanche(uint64_t value) {
    value = (value ^ value >> 37) * MIXERS[0];
    return value ^ value >> 32;
}

static uint64_t mix_16_bytes(const void *data, size_t at, size_t secret_at) {
    return folded_product(long_at(data, at) ^ long_at(SECRET, secret_at),
                          long_at(data, at + 8) ^ long_at(SECRET, secret_at + 8));
}

static uint64_t hash_up_to_3(const uint8_t *data, size_t size) {
    uint64_t value = data[size - 1] | size << 8 | (uint64_t)data[0] << 16 | (uint64_t)data[size / 2] << 24;
    value ^= word_at(SECRET, 0) ^ word_at(SECRET, 4);
    value = (value ^ value >> 33) * PRIMES_64[1];
    value = (value ^ value >> 29) * PRIMES_64[2];
    return value ^ value >> 32;
}

static uint64_t hash_up_to_8(const uint8_t *data, size_t size) {
    uint64_t value = (word_at(data, 0) << 32 | word_at(data, size - 4)) ^ SECRET[1] ^ SECRET[2];
    value = (value ^ rotated(value, 49) ^ rotated(value, 24)) * MIXERS[1];
    value = (value ^ ((value >> 35) + size)) * MIXERS[1];
    return value ^ value >> 28;
}

static uint64_t hash_up_to_16(const uint8_t *data, size_t size) {
    uint64_t first = long_at(data, 0) ^ SECRET[3] ^ SECRET[4];
    uint64_t last = long_at(data, size - 8) ^ SECRET[5] ^ SECRET[6];
    return avalanche(size + __builtin_bswap64(first) + last + folded_product(first, last));
}

static uint64_t hash_up_to_128(const uint8_t *data, size_t size) {
    uint64_t sum = size * PRIMES_64[0];
    for (size_t at = 0; 2 * at < size; at += 16)
        sum += mix_16_bytes(data, at, 2 * at) + mix_16_bytes(data, size - 16 - at, 2 * at + 16);
    return avalanche(sum);
}

static uint64_t hash_up_to_240(const uint8_t *data, size_t size) {
    uint64_t sum = size * PRIMES_64[0];
    for (size_t at = 0; at < 128; at += 16) sum += mix_16_bytes(data, at, at);
    sum = avalanche(sum);
    for (size_t at = 128; at + 16 <= size; at += 16) sum += mix_16_bytes(data, at, at - 125);
    return avalanche(sum + mix_16_bytes(data, size - 16, 119));
}

// Each sum also takes its neighbour's input. That swap can wait until a block ends, so `inputs` is kept apart.
INLINE void add_stripe(Longs sums[VECTORS], Longs inputs[VECTORS], const uint8_t *stripe, size_t secret_at) {
    UNROLL for (size_t at = 0; at < VECTORS; at++) {
        Longs input = (Longs)load_words(stripe + at * sizeof(Longs));
        Longs keyed = input ^ (Longs)load_words((const uint8_t *)SECRET + secret_at + at * sizeof(Longs));
        sums[at] += multiply_low_halves(keyed, keyed >> 32);
        inputs[at] += input;
    }
}

INLINE Longs swap_neighbours(Longs longs) { return (Longs)SHUFFLE((Words)longs, (Words)longs, 2, 3, 0, 1); }

static uint64_t hash_stripes(const uint8_t *data, size_t size) {
    uint64_t state[8] = {PRIMES_32[2], PRIMES_64[0], PRIMES_64[1], PRIMES_64[2],
                         PRIMES_64[3], PRIMES_32[1], PRIMES_64[4], PRIMES_32[0]};
    Longs sums[VECTORS], prime = (Longs){0} + PRIMES_32[0];
    memcpy(sums, state, sizeof sums);
    const uint8_t *next = data;
    size_t stripes = (size - 1) / STRIPE;  // The last 64 bytes are a stripe of their own, which may overlap.
    for (; stripes >= STRIPES_A_BLOCK; stripes -= STRIPES_A_BLOCK, next += STRIPES_A_BLOCK * STRIPE) {
        Longs inputs[VECTORS] = {0};
        for (size_t at = 0; at < STRIPES_A_BLOCK; at++) add_stripe(sums, inputs, next + at * STRIPE, 8 * at);
        UNROLL for (size_t at = 0; at < VECTORS; at++) {
            Longs sum = sums[at] + swap_neighbours(inputs[at]);
            sum ^= sum >> 47 ^ (Longs)load_words((const uint8_t *)SECRET + 128 + at * sizeof(Longs));
            sums[at] = multiply_low_halves(sum, prime) + (multiply_low_halves(sum >> 32, prime) << 32);
        }
    }
    Longs inputs[VECTORS] = {0};
    for (size_t at = 0; at < stripes; at++) add_stripe(sums, inputs, next + at * STRIPE, 8 * at);
    add_stripe(sums, inputs, data + size - STRIPE, 121);
    UNROLL for (size_t at = 0; at < VECTORS; at++) sums[at] += swap_neighbours(inputs[at]);
    memcpy(state, sums, sizeof sums);
    uint64_t result = size * PRIMES_64[0];
    for (size_t at = 0; at < sizeof state; at += 16) result += mix_16_bytes(state, at, 11 + at);
    return avalanche(result);
}

uint64_t xxh3(const uint8_t *data, size_t size) {
    if (size > 240) return hash_stripes(data, size);
    if (size > 128) return hash_up_to_240(data, size);
    if (size > 16) return hash_up_to_128(data, size);
    if (size > 8) return hash_up_to_16(data, size);
    return size > 3 ? hash_up_to_8(data, size) : hash_up_to_3(data, size);
}
