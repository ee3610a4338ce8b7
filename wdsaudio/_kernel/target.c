#include "target.h"

#define TILE 256

void copy_floats(float *to, const float *from, int64_t count, bool streamed) {
    WRITE_FLOATS(to, count, streamed, from[at], load_floats(from + at));
}

void set_floats(float *to, float value, int64_t count, bool streamed) {
    Floats values = value - (Floats){0};
    WRITE_FLOATS(to, count, streamed, value, values);
}

// Each kept channel takes an equal share of the others, scaled so that the mean of all is unchanged.
// The operations come in the order of `_mix_down` in rendering.py, which gives the same bits.
INLINE void write_tile(Target target, const float *samples, int64_t channels, int64_t channel_step,
                       int64_t frame_step, int64_t count) {
    float shared[TILE], mixed[TILE];
    float share = (float)target.channels, scale = (float)((double)target.channels / (double)channels);
    for (int64_t channel = target.channels; channel < channels; channel++) {
        const float *row = samples + channel * channel_step;
        if (channel == target.channels)
            for (int64_t at = 0; at < count; at++) shared[at] = row[at * frame_step];
        else
            for (int64_t at = 0; at < count; at++) shared[at] += row[at * frame_step];
    }
    if (1 < target.channels && target.channels < channels)
        for (int64_t at = 0; at < count; at++) shared[at] /= share;
    for (int64_t channel = 0; channel < target.channels; channel++) {
        const float *row = samples + channel * channel_step;
        if (target.channels < channels)
            for (int64_t at = 0; at < count; at++) mixed[at] = (row[at * frame_step] + shared[at]) * scale;
        else
            for (int64_t at = 0; at < count; at++) mixed[at] = row[at * frame_step];
        copy_floats(target.samples + channel * target.stride, mixed, count, target.streamed);
    }
}

void write_frames(Target target, const float *samples, int64_t channels, int64_t channel_step, int64_t frame_step,
                  int64_t count) {
    for (int64_t done = 0, size; done < count; done += size) {
        // Tiles end on a cache line of the target, so that whole lines can be streamed.
        size = MIN(TILE - (int64_t)((uintptr_t)(target.samples + done) % 64 / 4), count - done);
        const float *tile = samples + done * frame_step;
        if (frame_step == 1)
            write_tile(advanced(target, done), tile, channels, channel_step, 1, size);
        else if (frame_step == 2)
            write_tile(advanced(target, done), tile, channels, channel_step, 2, size);
        else
            write_tile(advanced(target, done), tile, channels, channel_step, frame_step, size);
    }
}
