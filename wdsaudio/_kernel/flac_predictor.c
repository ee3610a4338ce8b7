// Coefficients have at most 15 bits. So if samples have at most 16, one instruction multiplies and adds two of each.
// Wider samples are cut into a high and a low part, and each part is predicted in that way.
//
// A sum may overflow its 32 bits. That does no harm while the shift leaves as many bits as the sample has.
#include "flac_predictor.h"

#define MAX_NARROW_DEPTH 17  // The side channel of 16-bit audio has 17 bits, but seldom uses the last.
#define LOW_BITS 9
#define WIDE_DEPTH 25

void begin_predictors(Predictors *predictors, const Subframe subframes[FLAC_LANES], void *const samples[FLAC_LANES]) {
    *predictors = (Predictors){samples};
    for (int lane = 0; lane < FLAC_LANES; lane++) {
        const Subframe *subframe = &subframes[lane];
        int vector = lane / LANES;
        uint32_t depth = MAX(subframe->depth, 1);
        predictors->block.lanes[lane] = subframe->block;
        predictors->depth.lanes[lane] = depth;
        predictors->shift.lanes[lane] = subframe->shift;
        predictors->half.lanes[lane] = 1u << (MIN(depth, 16) - 1);
        for (uint32_t at = 0; at < subframe->order; at++) {
            uint32_t coefficient = (uint16_t)subframe->coefficients[at];
            predictors->coefficients[at / 2].lanes[lane] |= coefficient << at % 2 * 16;
        }
        predictors->orders[vector] = MAX(predictors->orders[vector], subframe->order);
        predictors->depths[vector] = MAX(predictors->depths[vector], depth);
        predictors->blocks[vector] = MAX(predictors->blocks[vector], subframe->block);
    }
}

INLINE Words inside_block(const Predictors *predictors, int vector, uint32_t at) {
    return (Words)((Ints)predictors->block.vectors[vector] > (int32_t)at);
}

// The samples before `at`, oldest first. A lane whose block has ended gets zeros, and so it stays silent.
INLINE void load_history(const Predictors *predictors, int vector, uint32_t at, int order, Words *history) {
    Words inside = inside_block(predictors, vector, at);
    UNROLL for (int back = order; back > 0; back -= 4) {
        Words quad[4] = {0};
        if (at) load_quads((const void *const *)predictors->samples + vector * LANES, at - (uint32_t)back, quad);
        UNROLL for (int step = 0; step < 4; step++) history[order - back + step] = quad[step] & inside;
    }
}

// pairs[-1] holds the last two samples, pairs[-3] the two before them, and so on. `latest` is pairs[-1] in a register.
INLINE Words weighted_sum(const Predictors *predictors, int vector, int order, const Words *pairs, Words latest) {
    Words sum = {0};
    UNROLL for (int pair = order / 2 - 1; pair >= 0; pair--) {
        Words samples = pair ? pairs[-1 - 2 * pair] : latest;
        Words product = multiply_pairs(samples, predictors->coefficients[pair].vectors[vector]);
        sum = pair == order / 2 - 1 ? product : sum + product;
        keep_order(&sum);  // The latest pair must come last, or every addition would wait for it.
    }
    return sum;
}

// False if a sample needs more than 16 bits. One that an overflow spoiled does too, since it is off by 2^17 or more.
INLINE bool predict_narrow(const Predictors *predictors, int first, uint32_t at, const Row *residuals, int order) {
    Words pairs[TURNS][MAX_ORDER + STRIP], latest[TURNS], seen[TURNS];
    UNROLL for (int turn = 0; turn < TURNS; turn++) {
        Words history[MAX_ORDER];
        load_history(predictors, first + turn, at, order, history);
        latest[turn] = seen[turn] = (Words){0};
        UNROLL for (int step = 0; step < order; step++) {
            seen[turn] |= history[step] + predictors->half.vectors[first + turn];
            pairs[turn][step] = latest[turn] = push_into_pairs(latest[turn], history[step]);
        }
    }
    for (int done = 0; done < STRIP; done += 4) {
        Words quads[TURNS][4];
        __asm__("" : "+m"(pairs));  // Or gcc carries old pairs from turn to turn, in more registers than there are.
        UNROLL for (int step = 0; step < 4; step++)
            UNROLL for (int turn = 0; turn < TURNS; turn++) {
                int vector = first + turn;
                Words *next = &pairs[turn][order + done + step];
                Words sum = weighted_sum(predictors, vector, order, next, latest[turn]);
                Words prediction = shift_signed(sum, predictors->shift.vectors[vector]);
                Words sample = prediction + residuals[done + step].vectors[vector];
                *next = latest[turn] = push_into_pairs(latest[turn], sample);
                seen[turn] |= sample + predictors->half.vectors[vector];
                quads[turn][step] = sample;
            }
        UNROLL for (int turn = 0; turn < TURNS; turn++)
            store_quads(predictors->samples + (first + turn) * LANES, at + (uint32_t)done, quads[turn]);
    }
    unsigned too_wide = 0;
    UNROLL for (int turn = 0; turn < TURNS; turn++)
        too_wide |= top_bits((Words)((seen[turn] & -(2 * predictors->half.vectors[first + turn])) != 0));
    return !too_wide;
}

INLINE void predict_wide(Predictors *predictors, int vector, uint32_t at, const Row *residuals, int order) {
    Words highs[MAX_ORDER + STRIP], lows[MAX_ORDER + STRIP], history[MAX_ORDER], high = {0}, low = {0}, seen = {0};
    Words shift = predictors->shift.vectors[vector], depth = predictors->depth.vectors[vector];
    Words late_shift = larger(shift, (Words){0} + LOW_BITS) - LOW_BITS, early_shift = shift - late_shift;
    Words half = shift_left((Words){0} + 1, depth - 1);
    load_history(predictors, vector, at, order, history);
    for (int step = 0; step < order; step++) {
        highs[step] = high = push_into_pairs(high, history[step] >> LOW_BITS);
        lows[step] = low = push_into_pairs(low, history[step] & ((1 << LOW_BITS) - 1));
    }
    for (int done = 0; done < STRIP; done += 4) {
        Words quad[4];
        UNROLL for (int step = 0; step < 4; step++) {
            int next = order + done + step;
            Words sum = shift_left(weighted_sum(predictors, vector, order, highs + next, high), LOW_BITS - early_shift);
            sum += shift_signed(weighted_sum(predictors, vector, order, lows + next, low), early_shift);
            Words sample = residuals[done + step].vectors[vector] + shift_signed(sum, late_shift);
            highs[next] = high = push_into_pairs(high, sample >> LOW_BITS);
            lows[next] = low = push_into_pairs(low, sample & ((1 << LOW_BITS) - 1));
            // An overflow can spoil the bits above the 26th, so they are taken from that one.
            quad[step] = (Words)((Ints)(sample << (31 - WIDE_DEPTH)) >> (31 - WIDE_DEPTH));
            seen |= (quad[step] + half) & inside_block(predictors, vector, at + (uint32_t)(done + step));
        }
        store_quads(predictors->samples + vector * LANES, at + (uint32_t)done, quad);
    }
    predictors->excess.vectors[vector] |= shift_right(seen, depth);
}

static uint32_t largest(const uint32_t values[TURNS]) { return MAX(values[0], values[1]); }

// Encoders use orders up to 8 by default, and up to 12 at their best.
static bool try_narrow(const Predictors *predictors, int first, uint32_t at, const Row *residuals) {
    uint32_t order = largest(predictors->orders + first);
    if (largest(predictors->depths + first) > MAX_NARROW_DEPTH) return false;
    if (order <= 8) return predict_narrow(predictors, first, at, residuals, 8);
    if (order <= 12) return predict_narrow(predictors, first, at, residuals, 12);
    return predict_narrow(predictors, first, at, residuals, MAX_ORDER);
}

void predict_strip(Predictors *predictors, uint32_t at, const Row residuals[STRIP]) {
    for (int first = 0; first < FLAC_VECTORS; first += TURNS) {
        if (at >= largest(predictors->blocks + first) || try_narrow(predictors, first, at, residuals)) continue;
        for (int vector = first; vector < first + TURNS; vector++)
            if (predictors->orders[vector] <= 12)
                predict_wide(predictors, vector, at, residuals, 12);
            else
                predict_wide(predictors, vector, at, residuals, MAX_ORDER);
    }
}
