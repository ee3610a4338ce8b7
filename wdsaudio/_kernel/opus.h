// Ogg Opus (RFC 7845) through libopus. The kernel finds the packets and chooses where the decoder begins.
//
// `detail` is bytes of setup << 16 | from start << 8 | step. The decoder runs at 48,000 / step Hz, and seeks unless
// it is to begin at the file's start. The read counts frames at that rate, from the stream's first, so its `origin`
// includes the encoder's lead-in. seek_table.py describes the seek table, whose setup is the OpusHead packet.
#pragma once

#include "read.h"
#include "target.h"

// The functions opus_multistream_decoder_get_size, _decoder_init, _decoder_ctl and _decode_float.
typedef struct {
    int32_t (*get_size)(int streams, int coupled);
    int (*init)(void *state, int32_t rate, int channels, int streams, int coupled, const uint8_t *mapping);
    int (*ctl)(void *state, int request, ...);
    int (*decode)(void *state, const uint8_t *packet, int32_t size, float *samples, int room, int use_redundancy);
} Libopus;

// Set once, and apart from any call, since a call trusts none of its bytes. Until then Opus is left to Python.
extern Libopus libopus;

typedef struct OpusDecoder OpusDecoder;

// NULL if the scratch memory is too small.
OpusDecoder *new_opus_decoder(Scratch *scratch);

// Writes `count` frames from frame `first`. Further calls for the same read go on with the same decoder, and may
// begin up to MAX_BLOCK_FRAMES before the end of the last, as the resampler's pieces do.
bool decode_opus(OpusDecoder *decoder, const Read *read, Member *member, int64_t first, int64_t count, Target target);
