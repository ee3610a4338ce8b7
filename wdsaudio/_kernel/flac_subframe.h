// One channel of one FLAC frame (RFC 9639, section 9.2), read a value at a time.
//
// Every kind of subframe is made to look like one: a predictor that starts from silence, and a residual for each
// sample. So the lanes need a single loop.
#pragma once

#include <stddef.h>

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

// Whether no more bits are to be read from sample `at` on.
static inline bool has_only_zeros(const Subframe *subframe, uint32_t at) {
    bool is_empty = subframe->escaped && !subframe->parameter && subframe->partition_end == subframe->block;
    return subframe->bits.failed || at >= subframe->block || (at >= subframe->order && is_empty);
}

// The residuals of `count` samples from sample `at`, which are taken in order, to places `step` apart.
// Past the block's end they are zero.
void take_residuals(Subframe *subframe, uint32_t at, uint32_t count, uint32_t *residuals, size_t step);
