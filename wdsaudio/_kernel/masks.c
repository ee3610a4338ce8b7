// SpecAugment. Bands count the bins of all channels in a row, so features may have time first or last.
#include "column.h"
#include "target.h"
#include "transforms.h"

typedef struct {
    int64_t start, stop;
} Span;

typedef struct {
    const Span *spans;
    int64_t count;
} Spans;

// A clip's equal share of the buffer. False if one of its spans goes past `limit`.
static bool take_spans(Spans *taken, Buffer buffer, int64_t clip, int64_t clips, int64_t limit) {
    int64_t count = (int64_t)(buffer.size / sizeof(Span)) / clips;
    if (count && !is_aligned(buffer, 8)) return false;
    *taken = (Spans){count ? (const Span *)buffer.data + clip * count : NULL, count};
    for (int64_t at = 0; at < count; at++)
        if (!within(taken->spans[at].stop, 0, limit) || !within(taken->spans[at].start, 0, taken->spans[at].stop))
            return false;
    return true;
}

static void mask_clip(Clip clip, Spans bands, Spans runs, float fill) {
    for (int64_t channel = 0; channel < clip.channels; channel++) {
        float *values = clip.values + channel * clip.stride;
        for (int64_t at = 0; at < runs.count; at++) {
            Span run = runs.spans[at];
            set_floats(values + run.start * clip.bins, fill, (run.stop - run.start) * clip.bins, false);
        }
        for (int64_t at = 0; at < bands.count; at++) {
            int64_t start = MAX(0, bands.spans[at].start - channel * clip.bins);
            int64_t stop = MIN(clip.bins, bands.spans[at].stop - channel * clip.bins);
            for (int64_t frame = 0; start < stop && frame < clip.frames; frame++)
                for (int64_t bin = start; bin < stop; bin++) values[frame * clip.bins + bin] = fill;
        }
    }
}

int64_t mask(const Argument *arguments, Scratch scratch) {
    (void)scratch;
    Column column;
    const float *fill = as_items(arguments[4].buffers[0], 1, 4);
    if (!open_column(&column, arguments) || (!fill && arguments[4].buffers[0].size)) return BAD_ARGUMENTS;
    for (int64_t at = 0; at < column.count; at++) {
        Clip clip = clip_at(&column, at);
        Spans bands, runs;
        if (!take_spans(&bands, arguments[2].buffers[0], at, column.count, clip.channels * clip.bins) ||
            !take_spans(&runs, arguments[3].buffers[0], at, column.count, clip.frames))
            return BAD_ARGUMENTS;
        mask_clip(clip, bands, runs, fill ? *fill : (float)mean_of(clip));
    }
    return 0;
}
