// Where decoded frames go, and how channels are mixed on the way.
#pragma once

#include <stdbool.h>

#include "lanes.h"

typedef struct {
    float *samples;
    int64_t stride;    // From one channel to the next.
    int64_t channels;  // No more than the source has.
    bool streamed;     // Nothing in this call reads the samples again.
} Target;

static inline Target advanced(Target target, int64_t frames) {
    target.samples += frames;
    return target;
}

// Frames whose sample [channel, frame] is at samples[channel * channel_step + frame * frame_step].
void write_frames(Target target, const float *samples, int64_t channels, int64_t channel_step, int64_t frame_step,
                  int64_t count);

void copy_floats(float *to, const float *from, int64_t count, bool streamed);
void set_floats(float *to, float value, int64_t count, bool streamed);

// Writes `count` floats, where `one` gives the float at index `at` and `many` the vector that starts there.
#define WRITE_FLOATS(to, count, streamed, one, many)                                    \
    do {                                                                                \
        int64_t at = 0;                                                                 \
        if (streamed) {                                                                 \
            for (; at < (count) && (uintptr_t)((to) + at) % 64; at++) (to)[at] = (one); \
            for (int64_t end = at + ((count) - at) / 16 * 16; at < end; at += LANES)    \
                stream_floats((to) + at, (many));                                       \
        }                                                                               \
        for (; at + LANES <= (count); at += LANES) store_floats((to) + at, (many));     \
        for (; at < (count); at++) (to)[at] = (one);                                    \
    } while (0)
