// The calls of wdsaudio.transforms. Each begins with the two arguments of a column (see column.h), and touches
// only the real frames of its clips. Further lists and arrays have an entry for each clip.
#pragma once

#include "calls.h"

// A scale and an offset a clip, as floats.
int64_t rescale(const Argument *arguments, Scratch scratch);

// One 32-bit mode of levels.c, and one float: the level to reach, or else what is added to the variance.
int64_t normalize(const Argument *arguments, Scratch scratch);

// The noises; the frame of each to begin at, as 64-bit integers; the ratio of its power to the clip's, as floats.
int64_t add_noise(const Argument *arguments, Scratch scratch);

// The impulse responses; a plan from convolution.py for each; room for the floats of the longest clip.
int64_t reverberate(const Argument *arguments, Scratch scratch);

// Bands of bins, then runs of frames, each as 64-bit starts and stops; the float to fill with, or none for the mean.
int64_t mask(const Argument *arguments, Scratch scratch);

// The column to write, whose frames are those to compute; a plan from mel.py; the dither's noise, or no list entries.
int64_t log_mel(const Argument *arguments, Scratch scratch);
