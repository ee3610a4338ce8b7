// The calls of wdsaudio.transforms. Each begins with the two arguments of a column (see column.h), and touches
// only the real frames of its clips. Further lists and arrays have an entry for each clip.
#pragma once

#include "calls.h"
#include "column.h"

// The three arguments after the column's, for its clip `at`. False if they do not fit that clip.
static inline bool open_wave(Clip *wave, float **gain, const Column *column, const Argument *arguments, int64_t at) {
    const int64_t *channels = as_items(arguments[3].buffers[0], column->count, 8), row = column->clips[2 * at];
    Buffer gains = arguments[4].buffers[0];
    if (!channels || arguments[2].count != (size_t)column->count) return false;
    Buffer samples = arguments[2].buffers[at];
    if (channels[at] < 1 || column->channels % channels[at] || !is_aligned(samples, 4) || !is_aligned(gains, 4) ||
        (uint64_t)row >= gains.size / 4)
        return false;
    int64_t frames = (int64_t)(samples.size / 4) / channels[at];
    *wave = (Clip){(float *)samples.data, channels[at], frames, frames, 1};
    *gain = (float *)gains.data + row;
    return true;
}

// A scale and an offset a clip, as floats.
int64_t rescale(const Argument *arguments, Scratch scratch);

// One 32-bit integer, which is 1 for unit variance and 0 for only a zero mean; the float to add to the variance.
int64_t normalize(const Argument *arguments, Scratch scratch);

// The next two go on with waves, which are [channels, frames]; their channels, as 64-bit integers, which must divide
// the clips'; and a gain for each row of the column, as floats. A negative gain is worked out and written back.

// Then the frame of each noise to begin at, as 64-bit integers; the ratio of its power to the clip's, as floats.
int64_t add_noise(const Argument *arguments, Scratch scratch);

// The gain that is worked out keeps the clip's power. Then a plan from convolution.py for each impulse response; room
// for the floats of the longest clip.
int64_t convolve(const Argument *arguments, Scratch scratch);

// Bands of bins, then runs of frames, each as 64-bit starts and stops; the float to fill with, or none for the mean.
int64_t mask(const Argument *arguments, Scratch scratch);

// The column to write, whose frames are those to compute; a plan from mel.py; the dither's noise, or no list entries.
int64_t log_mel(const Argument *arguments, Scratch scratch);
