#include "flac_subframe.h"

#include <string.h>

enum { CONSTANT = 0, VERBATIM = 1, FIXED = 8, LINEAR = 32 };

static const int32_t FIXED_COEFFICIENTS[5][4] = {{0}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}};

static void begin_partition(Subframe *subframe) {
    subframe->partition_end += subframe->partition_size;
    subframe->parameter = take(&subframe->bits, subframe->parameter_bits);
    subframe->escaped = subframe->parameter == (1u << subframe->parameter_bits) - 1;
    if (subframe->escaped) subframe->parameter = take(&subframe->bits, 5);
}

static void begin_residuals(Subframe *subframe) {
    Bits *bits = &subframe->bits;
    uint32_t method = take(bits, 2), partition_order = take(bits, 4);
    subframe->parameter_bits = 4 + method;
    subframe->partition_size = subframe->block >> partition_order;
    subframe->partition_end = 0;
    bits->failed |= method > 1 || subframe->partition_size << partition_order != subframe->block;
    bits->failed |= subframe->partition_size < subframe->order;
    begin_partition(subframe);
}

static void take_coefficients(Subframe *subframe) {
    Bits *bits = &subframe->bits;
    uint32_t precision = take(bits, 4) + 1, shift = take(bits, 5);
    bits->failed |= precision == 16 || shift > 15;  // A larger shift stands for a negative one.
    subframe->shift = shift & 15;
    for (uint32_t at = 0; at < subframe->order; at++) subframe->coefficients[at] = take_signed(bits, precision);
}

static void explain_warm_up(Subframe *subframe, const int32_t *samples) {
    for (uint32_t at = 0; at < subframe->order; at++) {
        int64_t sum = 0;
        for (uint32_t back = 0; back < at; back++) sum += (int64_t)subframe->coefficients[back] * samples[at - 1 - back];
        subframe->first_residuals[at] = (int32_t)(samples[at] - (sum >> subframe->shift));
    }
}

void begin_subframe(Subframe *subframe, Bits start, uint32_t block, uint32_t depth) {
    *subframe = (Subframe){start, block, depth, .partition_end = block, .escaped = true};
    Bits *bits = &subframe->bits;
    uint32_t kind = take(bits, 7);  // With the zero bit that comes before it.
    uint32_t wasted = take(bits, 1) ? take_unary(bits) + 1 : 0;
    bool is_fixed = FIXED <= kind && kind <= FIXED + 4, is_linear = LINEAR <= kind && kind < LINEAR + MAX_ORDER;
    bits->failed |= wasted >= depth || !(kind <= VERBATIM || is_fixed || is_linear);
    if (bits->failed) return;
    subframe->wasted = wasted;
    subframe->depth -= wasted;
    // A constant is a predictor that repeats the last sample, with residuals of no bits.
    subframe->order = is_linear ? kind - LINEAR + 1 : is_fixed ? kind - FIXED : kind == CONSTANT;
    int32_t warm_up[MAX_ORDER];
    for (uint32_t at = 0; at < subframe->order; at++) warm_up[at] = take_signed(bits, subframe->depth);
    if (is_linear)
        take_coefficients(subframe);
    else
        memcpy(subframe->coefficients, FIXED_COEFFICIENTS[subframe->order], sizeof *FIXED_COEFFICIENTS);
    explain_warm_up(subframe, warm_up);
    if (kind == VERBATIM) subframe->parameter = subframe->depth;
    if (kind > VERBATIM) begin_residuals(subframe);
}

static int32_t take_residual(Subframe *subframe, uint32_t at) {
    Bits *bits = &subframe->bits;
    if (at < subframe->order) return subframe->first_residuals[at];
    if (at == subframe->partition_end) begin_partition(subframe);
    if (subframe->escaped) return take_signed(bits, subframe->parameter);
    uint64_t folded = (uint64_t)take_unary(bits) << subframe->parameter;
    folded |= take(bits, subframe->parameter);
    bits->failed |= folded > UINT32_MAX;
    return (int32_t)(uint32_t)(folded >> 1 ^ -(folded & 1));
}

void take_residuals(Subframe *subframe, uint32_t at, int32_t residuals[4]) {
    for (uint32_t step = 0; step < 4; step++)
        residuals[step] = at + step < subframe->block && !subframe->bits.failed ? take_residual(subframe, at + step) : 0;
}
