#include "flac_crc.h"

#define POLYNOMIAL 0x8005

static uint16_t after_byte(const Crc *crc, uint16_t remainder, uint32_t byte) {
    return (uint16_t)(remainder << 8) ^ crc->remainders[0][(remainder >> 8 ^ byte) & 255];
}

static void prepare(Crc *crc) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte << 8;
        for (int bit = 0; bit < 8; bit++) remainder = remainder << 1 ^ (remainder & 0x8000 ? POLYNOMIAL : 0);
        crc->remainders[0][byte] = (uint16_t)remainder;
    }
    for (int zeros = 1; zeros < 8; zeros++)
        for (int byte = 0; byte < 256; byte++)
            crc->remainders[zeros][byte] = after_byte(crc, crc->remainders[zeros - 1][byte], 0);
    crc->ready = true;
}

bool crc_matches(Crc *crc, const uint32_t *words, uint32_t bytes) {
    if (!crc->ready) prepare(crc);
    uint16_t remainder = 0;
    uint32_t at = 0;
    for (; at + 8 <= bytes; at += 8) {
        uint64_t eight = ((uint64_t)words[at / 4] << 32 | words[at / 4 + 1]) ^ (uint64_t)remainder << 48;
        remainder = 0;
        for (int zeros = 0; zeros < 8; zeros++) remainder ^= crc->remainders[zeros][eight >> 8 * zeros & 255];
    }
    for (; at < bytes; at++) remainder = after_byte(crc, remainder, words[at / 4] >> (24 - at % 4 * 8));
    return remainder == 0;
}
