// One channel of one FLAC frame (RFC 9639, section 9.2), read a value at a time.
//
// Every kind of subframe is made to look like one: a predictor that starts from silence, and a residual for each
// sample. So the lanes need a single loop.
#pragma once

#include "flac_bits.h"

#define MAX_ORDER 32

typedef struct {
    Bits bits;
    uint32_t block;  // Samples.
    uint32_t depth;  // Bits a sample, without the wasted ones.
    uint32_t wasted, order, shift;
    int32_t coefficients[MAX_ORDER];
    int32_t first_residuals[MAX_ORDER];  // Those that make the predictor give the warm-up samples.
    uint32_t partition_size, partition_end, parameter_bits;
    uint32_t parameter;  // Of the Rice code, or the bits a residual if the partition is escaped.
    bool escaped;
} Subframe;

// Reads all that comes before the first coded residual.
void begin_subframe(Subframe *subframe, Bits bits, uint32_t block, uint32_t depth);

// The residuals of four samples from sample `at`, in order; zero past the block's end.
void take_residuals(Subframe *subframe, uint32_t at, int32_t residuals[4]);
