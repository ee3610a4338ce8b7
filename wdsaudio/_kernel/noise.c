// AddNoise. A noise that ends before the clip does begins again.
#include "column.h"
#include "transforms.h"

static void add_to_clip(Clip clip, const float *noise, int64_t size, int64_t start, float ratio) {
    double sum = 0, power = power_of(clip) * ratio;
    for (int64_t done = 0, from = start, count; done < clip.frames; done += count, from = 0) {
        count = MIN(size - from, clip.frames - done);
        sum += sum_of_squares(noise + from, count, 0);
    }
    float scale = (float)root_of(power / MAX(SILENCE, sum / (double)clip.frames));
    for (int64_t channel = 0; channel < clip.channels; channel++)
        for (int64_t done = 0, from = start, count; done < clip.frames; done += count, from = 0) {
            float *values = clip.values + channel * clip.stride + done;
            count = MIN(size - from, clip.frames - done);
            for (int64_t at = 0; at < count; at++) values[at] += noise[from + at] * scale;
        }
}

int64_t add_noise(const Argument *arguments, Scratch scratch) {
    (void)scratch;
    Column column;
    if (!open_column(&column, arguments) || column.bins != 1 || arguments[2].count != (size_t)column.count)
        return BAD_ARGUMENTS;
    const int64_t *starts = as_items(arguments[3].buffers[0], column.count, 8);
    const float *ratios = as_items(arguments[4].buffers[0], column.count, 4);
    if (!starts || !ratios) return BAD_ARGUMENTS;
    for (int64_t at = 0; at < column.count; at++) {
        Buffer noise = arguments[2].buffers[at];
        int64_t size = (int64_t)(noise.size / 4);
        Clip clip = clip_at(&column, at);
        if (!is_aligned(noise, 4) || !within(starts[at], 0, size - 1)) return BAD_ARGUMENTS;
        if (clip.frames) add_to_clip(clip, (const float *)noise.data, size, starts[at], ratios[at]);
    }
    return 0;
}
