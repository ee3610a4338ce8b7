// Stands in for libopus under the fuzzer. It touches all the memory that the real one may, where ASan can see it,
// and is quick, so that the time goes to the kernel's own code.
#pragma once

#include "opus.h"

#define STREAM_BYTES 30000

typedef struct {
    int32_t rate, channels;
} PretendState;

static int32_t pretend_size(int streams, int coupled) {
    return streams < 1 || coupled < 0 || coupled > streams ? 0 : STREAM_BYTES * (streams + coupled);
}

static int pretend_init(void *state, int32_t rate, int channels, int streams, int coupled, const uint8_t *mapping) {
    for (int at = 0; at < channels; at++)
        if (mapping[at] != 255 && mapping[at] >= streams + coupled) return -1;
    memset(state, 0, (size_t)pretend_size(streams, coupled));
    *(PretendState *)state = (PretendState){rate, channels};
    return 0;
}

static int pretend_ctl(void *state, int request, ...) { return (void)state, (void)request, 0; }

// A packet lasts 20 ms for each frame that it counts. One that ends in 255 is refused.
static int pretend_decode(void *state, const uint8_t *packet, int32_t size, float *samples, int room, int redundancy) {
    const PretendState *decoder = state;
    int code = packet[0] % 4, frames = decoder->rate / 50 * (code == 3 && size > 1 ? packet[1] & 63 : code ? 2 : 1);
    if (packet[size - 1] == 255 || frames > room || redundancy) return -4;
    samples[room * decoder->channels - 1] = 0;
    memset(samples, 0, (size_t)(frames * decoder->channels) * sizeof(float));
    return frames;
}

static const Libopus PRETEND_LIBOPUS = {pretend_size, pretend_init, pretend_ctl, pretend_decode};
