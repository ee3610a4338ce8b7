// What FLAC's two serial loops, the Rice codes and the predictor, share as they take many subframes in step.
#pragma once

#include "flac_subframe.h"
#include "lanes.h"

// Each sample waits for the one before it, so it takes several vectors to keep the processor busy.
#define FLAC_VECTORS 4
#define TURNS 2  // This many of them fit in the registers at once.
#define FLAC_LANES (FLAC_VECTORS * LANES)
#define STRIP 64  // The loops take turns at this many samples, whose residuals stay in the first cache.
#define RESTING_WORDS 4  // The words begin with this many of all ones, from which a lane with no work reads zeros.

// One value for each lane.
typedef union {
    Words vectors[FLAC_VECTORS];
    uint32_t lanes[FLAC_LANES];
} Row;
