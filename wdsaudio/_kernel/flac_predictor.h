// The predictor of a subframe in each lane, which turns residuals into samples.
#pragma once

#include "flac_lanes.h"

typedef struct {
    void *const *samples;
    Row block, depth, shift;
    Row half;    // Of the range that a sample has, or of 16 bits if that is less.
    Row excess;  // Not zero if a sample did not fit its depth.
    Row coefficients[MAX_ORDER / 2];  // In pairs of 16 bits.
    uint32_t orders[FLAC_VECTORS], depths[FLAC_VECTORS], blocks[FLAC_VECTORS];  // The largest of each vector.
} Predictors;

void begin_predictors(Predictors *predictors, const Subframe subframes[FLAC_LANES], void *const samples[FLAC_LANES]);

// Strips are predicted in order, each from the samples that the one before it stored.
void predict_strip(Predictors *predictors, uint32_t at, const Row residuals[STRIP]);
