// FLAC's two serial loops, the Rice codes and the predictor, for many subframes in step.
//
// Lanes go four samples at a time. Whatever is rare in such a quad (a partition's start, a very long code, an escape,
// damage) is found afterwards, and flac_subframe.c then reads that one lane's quad again.
#include "flac_lanes.h"

#include "lanes.h"

#define VECTORS (FLAC_LANES / LANES)
#define STRIP 128  // Samples between moves of the predictor's history, few enough to stay in the first cache.
#define SPLIT_BITS 8

typedef union {
    Words vectors[VECTORS];
    uint32_t lanes[FLAC_LANES];
} Row;

typedef struct {
    const uint32_t *words;
    Subframe *subframes;
    void *const *samples;
    Row position, end, parameter;
    Row plain_until;  // The sample at which plain Rice codes with this parameter end.
    Row moving;       // All ones, or zero for a lane that rests.
    Row block, depth, wasted, shift, split, out_of_range;
    Row coefficients[MAX_ORDER];
    Row strip[MAX_ORDER + STRIP];  // The history, then residuals, which become samples in place.
} Lanes;

// Tells the vectors how a subframe goes on from sample `at`.
static void hand_over(Lanes *lanes, int lane, uint32_t at) {
    const Subframe *subframe = &lanes->subframes[lane];
    bool warm = at >= subframe->order;
    bool only_zeros = warm && subframe->escaped && !subframe->parameter && subframe->partition_end == subframe->block;
    bool rests = subframe->bits.failed || at >= subframe->block || only_zeros;
    lanes->moving.lanes[lane] = rests ? 0 : UINT32_MAX;
    lanes->position.lanes[lane] = rests ? 0 : subframe->bits.position;
    lanes->end.lanes[lane] = subframe->bits.end;
    lanes->parameter.lanes[lane] = rests ? 0 : subframe->parameter;
    lanes->plain_until.lanes[lane] = rests ? INT32_MAX : warm && !subframe->escaped ? subframe->partition_end : 0;
}

static __attribute__((noinline)) void read_again(Lanes *lanes, unsigned which, const Row *before, uint32_t at, Row *quad) {
    for (; which; which &= which - 1) {
        int lane = __builtin_ctz(which);
        int32_t residuals[4];
        lanes->subframes[lane].bits.position = before->lanes[lane];
        take_residuals(&lanes->subframes[lane], at, residuals);
        for (int step = 0; step < 4; step++) quad[step].lanes[lane] = (uint32_t)residuals[step];
        hand_over(lanes, lane, at + 4);
    }
}

// Takes four Rice codes from the next 96 bits of each lane. A code is some zeros, a one and `parameter` low bits.
INLINE void read_quad(Lanes *lanes, uint32_t at, Row quad[4]) {
    Row before = lanes->position;
    Words high[VECTORS], middle[VECTORS], low[VECTORS], taken[VECTORS], wrong[VECTORS];
    UNROLL for (int vector = 0; vector < VECTORS; vector++) {
        const void *sources[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            sources[lane] = lanes->words + ((volatile uint32_t *)lanes->position.lanes)[vector * LANES + lane] / 32;
        Words words[4], skip = before.vectors[vector] & 31;
        load_quads(sources, 0, words);
        high[vector] = shift_left(words[0], skip) | shift_right(words[1], 32 - skip);
        middle[vector] = shift_left(words[1], skip) | shift_right(words[2], 32 - skip);
        low[vector] = shift_left(words[2], skip) | shift_right(words[3], 32 - skip);
        taken[vector] = (Words){0};
        wrong[vector] = lanes->plain_until.vectors[vector] - (at + 4);  // Only its top bit counts.
    }
    UNROLL for (int step = 0; step < 4; step++) {
        UNROLL for (int vector = 0; vector < VECTORS; vector++) {
            // As a float, the top 24 bits have the exponent 150 - zeros. If all are zero, the code seems too long.
            Words parameter = lanes->parameter.vectors[vector];
            Words exponent = (Words)to_floats((Ints)(high[vector] >> 8)) >> 23;
            Words length = (151 + parameter) - exponent, spare = exponent - (119 + parameter);
            Words folded = shift_right(high[vector], spare) + shift_left(149 - exponent, parameter);
            quad[step].vectors[vector] = folded >> 1 ^ -(folded & 1);
            high[vector] = shift_left(high[vector], length) | shift_right(middle[vector], spare);
            middle[vector] = shift_left(middle[vector], length) | shift_right(low[vector], spare);
            low[vector] = shift_left(low[vector], length);
            taken[vector] += length;
            wrong[vector] |= spare;
        }
    }
    unsigned again = 0;
    UNROLL for (int vector = 0; vector < VECTORS; vector++) {
        Words position = before.vectors[vector] + (taken[vector] & lanes->moving.vectors[vector]);
        lanes->position.vectors[vector] = position;
        again |= top_bits(wrong[vector] | (96 - taken[vector]) | (lanes->end.vectors[vector] - position)) << vector * LANES;
    }
    if (__builtin_expect(again != 0, 0)) read_again(lanes, again, &before, at, quad);
}

INLINE Words shift_signed(Words words, Words counts) { return (Words)((Ints)words >> (Ints)counts); }

// The prediction may need more than 32 bits, but its overflow does not matter: what is left after the shift is the
// sample, as long as depth + shift <= 32. Wider lanes sum each sample's low `split` bits apart, which gains as many.
INLINE Words predict(const Lanes *lanes, const Row *row, int vector, int order, bool wide) {
    Words split = lanes->split.vectors[vector], shift = lanes->shift.vectors[vector];
    Words sum = shift_left(row->vectors[vector], shift), low_sum = {0};
    UNROLL for (int back = order; back > 0; back--) {
        Words sample = row[-back].vectors[vector], coefficient = lanes->coefficients[back - 1].vectors[vector];
        if (wide) {
            low_sum += coefficient * (sample & (shift_left((Words){0} + 1, split) - 1));
            sample = shift_signed(sample, split);
        }
        sum += coefficient * sample;
        keep_order(&sum);  // The latest sample must come last, or every addition would wait for it.
    }
    return shift_signed(wide ? sum + shift_signed(low_sum, split) : sum, shift);
}

INLINE void predict_quad(Lanes *lanes, Row quad[4], int order, bool wide) {
    UNROLL for (int step = 0; step < 4; step++)
        UNROLL for (int vector = 0; vector < VECTORS; vector++)
            quad[step].vectors[vector] = predict(lanes, &quad[step], vector, order, wide);
}

INLINE void store_quad(Lanes *lanes, uint32_t at, const Row quad[4]) {
    UNROLL for (int vector = 0; vector < VECTORS; vector++) {
        Words samples[4], depth = lanes->depth.vectors[vector], half = shift_left((Words){0} + 1, depth - 1);
        Words excess = {0};
        UNROLL for (int step = 0; step < 4; step++) {
            Words sample = quad[step].vectors[vector];
            excess |= (sample + half) & (Words)((Ints)lanes->block.vectors[vector] > (int32_t)at + step);
            samples[step] = shift_left(sample, lanes->wasted.vectors[vector]);
        }
        lanes->out_of_range.vectors[vector] |= shift_right(excess, depth);
        store_quads(lanes->samples + vector * LANES, at, samples);
    }
}

INLINE void decode(Lanes *lanes, uint32_t longest, int order, bool wide) {
    for (uint32_t at = 0; at < longest; at += 4) {
        if (at && at % STRIP == 0)
            memcpy(&lanes->strip[MAX_ORDER - order], &lanes->strip[MAX_ORDER + STRIP - order], (size_t)order * sizeof(Row));
        Row *quad = &lanes->strip[MAX_ORDER + at % STRIP];
        read_quad(lanes, at, quad);
        predict_quad(lanes, quad, order, wide);
        store_quad(lanes, at, quad);
    }
}

void decode_subframes(const uint32_t *words, Subframe subframes[FLAC_LANES], void *const samples[FLAC_LANES]) {
    Lanes lanes = {words, subframes, samples};
    uint32_t longest = 0, order = 0;
    bool wide = false;
    for (int lane = 0; lane < FLAC_LANES; lane++) {
        const Subframe *subframe = &subframes[lane];
        uint32_t split = subframe->depth + subframe->shift > 32 ? SPLIT_BITS : 0;  // Then the shift is 8 or more.
        lanes.block.lanes[lane] = subframe->block;
        lanes.depth.lanes[lane] = subframe->depth;
        lanes.wasted.lanes[lane] = subframe->wasted;
        lanes.shift.lanes[lane] = subframe->shift - split;
        lanes.split.lanes[lane] = split;
        for (uint32_t at = 0; at < subframe->order; at++)
            lanes.coefficients[at].lanes[lane] = (uint32_t)subframe->coefficients[at];
        hand_over(&lanes, lane, 0);
        longest = MAX(longest, subframe->block);
        order = MAX(order, subframe->order);
        wide |= split > 0;
    }
    // Encoders use orders up to 8 by default, and up to 12 at their best.
    if (wide)
        order <= 12 ? decode(&lanes, longest, 12, true) : decode(&lanes, longest, MAX_ORDER, true);
    else if (order <= 8)
        decode(&lanes, longest, 8, false);
    else
        order <= 12 ? decode(&lanes, longest, 12, false) : decode(&lanes, longest, MAX_ORDER, false);
    for (int lane = 0; lane < FLAC_LANES; lane++) {
        if (lanes.moving.lanes[lane]) subframes[lane].bits.position = lanes.position.lanes[lane];
        subframes[lane].bits.failed |= lanes.out_of_range.lanes[lane] != 0;
    }
}
