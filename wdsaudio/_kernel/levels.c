// Gain, Rescale, and the modes "standard" and "mean" of Normalize.
#include "column.h"
#include "transforms.h"

#define TILE 256

static void scale_clip(Clip clip, float scale, float offset) {
    for (int64_t channel = 0; channel < clip.channels; channel++) {
        float *values = clip.values + channel * clip.stride;
        for (int64_t at = 0; at < clip.frames * clip.bins; at++) values[at] = values[at] * scale + offset;
    }
}

int64_t rescale(const Argument *arguments, Scratch scratch) {
    (void)scratch;
    Column column;
    if (!open_column(&column, arguments)) return BAD_ARGUMENTS;
    const float *pairs = as_items(arguments[2].buffers[0], 2 * column.count, 4);
    if (!pairs) return BAD_ARGUMENTS;
    for (int64_t at = 0; at < column.count; at++) scale_clip(clip_at(&column, at), pairs[2 * at], pairs[2 * at + 1]);
    return 0;
}

// The mean is taken off as two floats, since the rounding of one could be all that a quiet signal has left.
static void standardise_channel(float *values, int64_t frames, bool to_unit_variance, float variance_floor) {
    double mean = sum_of(values, frames) / (double)frames;
    float high = (float)mean, low = (float)(mean - high), scale = 1;
    if (to_unit_variance)
        scale = (float)(1 / root_of(sum_of_squares(values, frames, mean) / (double)frames + variance_floor));
    for (int64_t at = 0; at < frames; at++) values[at] = (values[at] - high - low) * scale;
}

// The same for up to TILE bins side by side. Measured from the first frame, one pass gives both sums.
static void standardise_bins(float *values, int64_t frames, int64_t step, int64_t bins, bool to_unit_variance,
                             float variance_floor) {
    double sums[TILE] = {0}, squares[TILE] = {0};
    float firsts[TILE], means[TILE], scales[TILE];
    memcpy(firsts, values, (size_t)bins * sizeof(float));
    for (int64_t at = 0; at < frames; at++)
        for (int64_t bin = 0; bin < bins; bin++) {
            double value = values[at * step + bin] - firsts[bin];
            sums[bin] += value;
            squares[bin] += value * value;
        }
    for (int64_t bin = 0; bin < bins; bin++) {
        double mean = sums[bin] / (double)frames, variance = squares[bin] / (double)frames - mean * mean;
        means[bin] = (float)mean;
        scales[bin] = to_unit_variance ? (float)(1 / root_of(MAX(0, variance) + variance_floor)) : 1;
    }
    for (int64_t at = 0; at < frames; at++) {
        float *frame = values + at * step;
        for (int64_t bin = 0; bin < bins; bin++) frame[bin] = (frame[bin] - firsts[bin] - means[bin]) * scales[bin];
    }
}

static void standardise(Clip clip, bool to_unit_variance, float variance_floor) {
    for (int64_t channel = 0; channel < clip.channels; channel++) {
        float *values = clip.values + channel * clip.stride;
        if (clip.bins == 1)
            standardise_channel(values, clip.frames, to_unit_variance, variance_floor);
        else
            for (int64_t bin = 0; bin < clip.bins; bin += TILE)
                standardise_bins(values + bin, clip.frames, clip.bins, MIN(TILE, clip.bins - bin),
                                 to_unit_variance, variance_floor);
    }
}

int64_t normalize(const Argument *arguments, Scratch scratch) {
    (void)scratch;
    Column column;
    const int32_t *to_unit_variance = as_items(arguments[2].buffers[0], 1, 4);
    const float *variance_floor = as_items(arguments[3].buffers[0], 1, 4);
    if (!open_column(&column, arguments) || !to_unit_variance || !variance_floor) return BAD_ARGUMENTS;
    for (int64_t at = 0; at < column.count; at++) {
        Clip clip = clip_at(&column, at);
        if (clip.frames) standardise(clip, *to_unit_variance != 0, *variance_floor);
    }
    return 0;
}
