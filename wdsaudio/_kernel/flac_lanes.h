#pragma once

#include "flac_subframe.h"

#define FLAC_LANES 16
#define RESTING_WORDS 4  // The words begin with this many of all ones, from which a lane with no work reads zeros.

// Decodes a subframe in each lane, all from the same words. A lane with a block of 0 is idle.
// Every array of `samples` gets as many values as the longest block, rounded up to 4.
void decode_subframes(const uint32_t *words, Subframe subframes[FLAC_LANES], void *const samples[FLAC_LANES]);
