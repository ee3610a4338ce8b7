// AddNoise. A noise that ends before the clip does begins again.
#include "column.h"
#include "transforms.h"

static float gain_for(Clip clip, Clip noise, int64_t start, float ratio) {
    double sum = 0;
    for (int64_t channel = 0; channel < noise.channels; channel++)
        for (int64_t done = 0, from = start, count; done < clip.frames; done += count, from = 0) {
            count = MIN(noise.frames - from, clip.frames - done);
            sum += sum_of_squares(noise.values + channel * noise.stride + from, count, 0);
        }
    return (float)root_of(power_of(clip) * ratio / MAX(SILENCE, sum / (double)(noise.channels * clip.frames)));
}

static void add_to_clip(Clip clip, Clip noise, int64_t start, float gain) {
    for (int64_t channel = 0; channel < clip.channels; channel++)
        for (int64_t done = 0, from = start, count; done < clip.frames; done += count, from = 0) {
            float *values = clip.values + channel * clip.stride + done;
            const float *added = noise.values + channel % noise.channels * noise.stride + from;
            count = MIN(noise.frames - from, clip.frames - done);
            for (int64_t at = 0; at < count; at++) values[at] += added[at] * gain;
        }
}

int64_t add_noise(const Argument *arguments, Scratch scratch) {
    (void)scratch;
    Column column;
    if (!open_column(&column, arguments) || column.bins != 1) return BAD_ARGUMENTS;
    const int64_t *starts = as_items(arguments[5].buffers[0], column.count, 8);
    const float *ratios = as_items(arguments[6].buffers[0], column.count, 4);
    if (!starts || !ratios) return BAD_ARGUMENTS;
    for (int64_t at = 0; at < column.count; at++) {
        Clip clip = clip_at(&column, at), noise;
        float *gain;
        if (!open_wave(&noise, &gain, &column, arguments, at) || !within(starts[at], 0, noise.frames - 1))
            return BAD_ARGUMENTS;
        if (!clip.frames) continue;
        if (*gain < 0) *gain = gain_for(clip, noise, starts[at], ratios[at]);
        add_to_clip(clip, noise, starts[at], *gain);
    }
    return 0;
}
