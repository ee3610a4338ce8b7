// Interleaved PCM. `detail` is the offset of the first sample << 8 | big-endian << 5 | float << 4 | bytes a sample.
#include "pcm.h"

#define IS_FLOAT 16
#define IS_BIG_ENDIAN 32
#define TILE 4096

INLINE float one_short(const uint8_t *bytes) {
    int16_t sample;
    memcpy(&sample, bytes, sizeof sample);
    return (float)sample * 0x1p-15f;
}

INLINE Floats many_shorts(const uint8_t *bytes) { return to_floats(load_shorts(bytes)) * 0x1p-15f; }

INLINE float one_sample(const uint8_t *bytes, int format) {
    int width = format & 15;
    uint64_t bits = 0;  // The sample's most significant byte comes to the top.
    UNROLL for (int at = 0; at < width; at++)
        bits |= (uint64_t)bytes[format & IS_BIG_ENDIAN ? at : width - 1 - at] << (56 - 8 * at);
    uint32_t top = (uint32_t)(bits >> 32);
    if (format & IS_FLOAT) {
        double wide;
        float narrow;
        memcpy(&wide, &bits, sizeof wide);
        memcpy(&narrow, &top, sizeof narrow);
        return width == 8 ? (float)wide : narrow;
    }
    if (width == 1) top ^= 1u << 31;  // Only 8-bit samples are unsigned.
    return width == 8 ? (float)(int64_t)bits * 0x1p-63f : (float)(int32_t)top * 0x1p-31f;
}

static bool convert(const uint8_t *bytes, int format, int64_t count, float *out, bool streamed) {
#define CASE(FORMAT)                                                                                     \
    case FORMAT:                                                                                         \
        for (int64_t at = 0; at < count; at++) out[at] = one_sample(bytes + at * ((FORMAT) & 15), FORMAT); \
        return true;
#define BOTH_ORDERS(FORMAT) CASE(FORMAT) CASE(FORMAT | IS_BIG_ENDIAN)
    switch (format) {
    case 2:
        WRITE_FLOATS(out, count, streamed, one_short(bytes + 2 * at), many_shorts(bytes + 2 * at));
        return true;
    case 4 | IS_FLOAT:
        memcpy(out, bytes, 4 * (size_t)count);
        return true;
    CASE(2 | IS_BIG_ENDIAN) CASE(4 | IS_FLOAT | IS_BIG_ENDIAN)
    BOTH_ORDERS(1) BOTH_ORDERS(3) BOTH_ORDERS(4) BOTH_ORDERS(8) BOTH_ORDERS(8 | IS_FLOAT)
    default:
        return false;
    }
}

static bool write_pcm(const uint8_t *bytes, int format, int64_t channels, int64_t count, Target target) {
    if (channels == 1) return convert(bytes, format, count, target.samples, target.streamed);
    float tile[TILE];
    for (int64_t done = 0, size; done < count; done += size) {
        size = MIN(TILE / channels, count - done);
        if (!convert(bytes + done * channels * (format & 15), format, size * channels, tile, false)) return false;
        write_frames(advanced(target, done), tile, channels, 1, channels, size);
    }
    return true;
}

bool decode_pcm(const Read *read, Member *member, int64_t first, int64_t count, Target target) {
    int format = (int)(read->detail & 255);
    int64_t offset = read->detail >> 8, frame_size = (format & 15) * read->channels;
    if (!frame_size || offset < 0) return false;
    for (int64_t done = 0, size; done < count; done += size) {
        size = MIN(USUAL_FETCH / frame_size, count - done);
        int64_t start = offset + (first + done) * frame_size;
        const uint8_t *bytes = fetch(member, start, start + size * frame_size);
        if (!bytes || !write_pcm(bytes, format, read->channels, size, advanced(target, done))) return false;
    }
    return true;
}
