#include "flac_subframe.h"

#include "lanes.h"

#define MAX_SHORT_PARAMETER 13  // Beyond it, four codes seldom fit in 64 bits.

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
        for (uint32_t back = 0; back < at; back++)
            sum += (int64_t)subframe->coefficients[back] * samples[at - 1 - back];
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
    if (subframe->escaped) return take_signed(bits, subframe->parameter);
    uint64_t folded = (uint64_t)take_unary(bits) << subframe->parameter;
    folded |= take(bits, subframe->parameter);
    bits->failed |= folded > UINT32_MAX;
    return (int32_t)(uint32_t)(folded >> 1 ^ -(folded & 1));
}

// Takes plain Rice codes for as long as four fit in 64 bits, and returns how many of the `count` it took.
static uint32_t take_short_codes(Bits *bits, uint32_t parameter, uint32_t count, uint32_t *residuals, size_t step) {
    uint32_t done = 0, position = bits->position, end = bits->end, one = 1u << parameter;
    for (const uint32_t *words = bits->words; done + 4 <= count; done += 4) {
        const uint32_t *next = words + position / 32;
        uint32_t skip = position % 32, taken = 0;
        uint64_t window = ((uint64_t)next[0] << 32 | next[1]) << skip | (uint64_t)next[2] << skip >> 32;
        UNROLL for (int code = 0; code < 4; code++, residuals += step) {
            uint32_t zeros = (uint32_t)__builtin_clzll(window | 1), length = zeros + 1 + parameter;
            // The rotation brings the code to the low end. What it leaves there is never within the 64 bits.
            window = window << length % 64 | window >> -length % 64;
            uint32_t folded = zeros * one + ((uint32_t)window & (one - 1));
            *residuals = folded >> 1 ^ -(folded & 1);
            taken += length;
        }
        if (taken >= 64 || taken > end - position) break;
        position += taken;
    }
    bits->position = position;
    return done;
}

void take_residuals(Subframe *subframe, uint32_t at, uint32_t count, uint32_t *residuals, size_t step) {
    uint32_t done = 0;
    while (done < count && !has_only_zeros(subframe, at + done)) {
        if (at + done >= subframe->order) {
            if (at + done == subframe->partition_end) begin_partition(subframe);
            uint32_t left = MIN(count - done, subframe->partition_end - (at + done));
            if (!subframe->escaped && subframe->parameter <= MAX_SHORT_PARAMETER) {
                uint32_t *next = residuals + done * step;
                uint32_t taken = take_short_codes(&subframe->bits, subframe->parameter, left, next, step);
                done += taken;
                if (taken == left) continue;
            }
        }
        residuals[done * step] = (uint32_t)take_residual(subframe, at + done);
        done++;
    }
    for (; done < count; done++) residuals[done * step] = 0;
}
