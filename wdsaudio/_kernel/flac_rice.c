// Lanes read four codes at a time, as if all were plain and short. Whatever is rare in such a quad (a long code, an
// escape, a partition that starts inside it, damage) is found afterwards, and flac_subframe.c reads that lane's again.
#include "flac_rice.h"

#if SHIFTS_BY_LANE

#define LONGEST_CODE 24  // The bits that a float holds exactly.

// Tells the rows how a subframe goes on from sample `at`.
static void hand_over(RiceReaders *readers, int lane, uint32_t at) {
    const Subframe *subframe = &readers->subframes[lane];
    bool rests = has_only_zeros(subframe, at), is_plain = at >= subframe->order && !subframe->escaped;
    readers->moving.lanes[lane] = rests ? 0 : UINT32_MAX;
    readers->position.lanes[lane] = rests ? 0 : subframe->bits.position;
    readers->parameter.lanes[lane] = rests ? 0 : subframe->parameter;
    readers->plain_until.lanes[lane] = rests ? INT32_MAX : is_plain ? subframe->partition_end : 0;
}

void begin_rice(RiceReaders *readers, const uint32_t *words, Subframe subframes[FLAC_LANES]) {
    *readers = (RiceReaders){words, subframes};
    for (int lane = 0; lane < FLAC_LANES; lane++) {
        if (subframes[lane].block) readers->busy_lanes = lane + 1;
        readers->end.lanes[lane] = subframes[lane].bits.end;
        readers->block.lanes[lane] = subframes[lane].block;
        readers->partition_size.lanes[lane] = subframes[lane].partition_size;
        readers->parameter_bits.lanes[lane] = subframes[lane].parameter_bits;
        hand_over(readers, lane, 0);
    }
}

void end_rice(RiceReaders *readers) {
    for (int lane = 0; lane < FLAC_LANES; lane++)
        if (readers->moving.lanes[lane]) readers->subframes[lane].bits.position = readers->position.lanes[lane];
}

static NOT_INLINE void read_again(RiceReaders *readers, unsigned which, const Row *before, uint32_t at, Row quad[4]) {
    for (; which; which &= which - 1) {
        int lane = __builtin_ctz(which);
        Subframe *subframe = &readers->subframes[lane];
        subframe->bits.position = before->lanes[lane];
        subframe->parameter = readers->parameter.lanes[lane];
        if (readers->plain_until.lanes[lane]) subframe->partition_end = readers->plain_until.lanes[lane];
        take_residuals(subframe, at, 4, &quad->lanes[lane], FLAC_LANES);
        hand_over(readers, lane, at + 4);
    }
}

// The next 96 bits of each lane.
typedef struct {
    Words high, middle, low;
} Window;

INLINE Window window_after(Words first, Words second, Words third, Words fourth, Words skip) {
    return (Window){
        shift_left(first, skip) | shift_right(second, 32 - skip),
        shift_left(second, skip) | shift_right(third, 32 - skip),
        shift_left(third, skip) | shift_right(fourth, 32 - skip),
    };
}

INLINE Window peek_lanes(const RiceReaders *readers, int vector) {
    Words words[4], skip = readers->position.vectors[vector] & 31;
    // Through memory: taking the lanes out of a register one by one would cost more.
    volatile union {
        Words vector;
        uint32_t lanes[LANES];
    } first_word = {readers->position.vectors[vector] >> 5};
    const void *sources[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) sources[lane] = readers->words + first_word.lanes[lane];
    load_quads(sources, 0, words);
    return window_after(words[0], words[1], words[2], words[3], skip);
}

// Reads the parameter in each lane whose next partition begins at sample `at` and is not escaped.
INLINE void begin_partitions(RiceReaders *readers, int vectors, uint32_t at) {
    UNROLL for (int vector = 0; vector < vectors; vector++) {
        Words high = peek_lanes(readers, vector).high, size = readers->parameter_bits.vectors[vector];
        Words parameter = shift_right(high, 32 - size), *current = &readers->parameter.vectors[vector];
        Words bits_left = readers->end.vectors[vector] - readers->position.vectors[vector];
        Words begins = (Words)((readers->plain_until.vectors[vector] == at) & (readers->block.vectors[vector] != at) &
                               (shift_right(parameter + 1, size) == 0) & ((Ints)bits_left > (Ints)size));
        *current = (parameter & begins) | (*current & ~begins);
        readers->position.vectors[vector] += size & begins;
        readers->plain_until.vectors[vector] += readers->partition_size.vectors[vector] & begins;
    }
}

// A bit for each lane that has fewer than four plain codes left.
INLINE unsigned not_plain(const RiceReaders *readers, int vectors, uint32_t at) {
    unsigned which = 0;
    UNROLL for (int vector = 0; vector < vectors; vector++)
        which |= top_bits(readers->plain_until.vectors[vector] - (at + 4)) << vector * LANES;
    return which;
}

// A code is some zeros, a one and `parameter` low bits. Turning its first 24 bits into a float takes it apart: the
// exponent is 150 less the zeros, and the fraction starts with the low bits. 24 zeros seem a very long code.
INLINE Words residual_of(Words as_float, Words parameter) {
    Words folded = shift_right((as_float ^ 255 << 23) - (105 << 23), 23 - parameter);
    return folded >> 1 ^ -(folded & 1);
}

// Returns a bit for each lane of these vectors that met a long code or the end of its bits.
INLINE unsigned read_quad(RiceReaders *readers, int first, Window windows[TURNS], Row quad[4]) {
    Words taken[TURNS], longest[TURNS];
    UNROLL for (int step = 0; step < 4; step++)
        UNROLL for (int turn = 0; turn < TURNS; turn++) {
            Window window = windows[turn];
            Words parameter = readers->parameter.vectors[first + turn];
            Words as_float = (Words)to_floats((Ints)(window.high >> 8));
            Words length = (151 + parameter) - (as_float >> 23);
            quad[step].vectors[first + turn] = residual_of(as_float, parameter);
            windows[turn] = window_after(window.high, window.middle, window.low, window.low, length);
            taken[turn] = step ? taken[turn] + length : length;
            longest[turn] = step ? larger(longest[turn], length) : length;
        }
    unsigned wrong = 0;
    UNROLL for (int turn = 0, vector = first; turn < TURNS; turn++, vector++) {
        readers->position.vectors[vector] += taken[turn] & readers->moving.vectors[vector];
        Words bits_left = readers->end.vectors[vector] - readers->position.vectors[vector];
        wrong |= top_bits((LONGEST_CODE - longest[turn]) | bits_left) << vector * LANES;
    }
    return wrong;
}

INLINE void read_vectors(RiceReaders *readers, int vectors, uint32_t start, Row *residuals) {
    for (uint32_t at = start; at < start + STRIP; at += 4, residuals += 4) {
        unsigned again = not_plain(readers, vectors, at);
        if (__builtin_expect(again != 0, 0)) {
            // At sample 0, a lane that is not plain would seem to begin a partition.
            if (at) begin_partitions(readers, vectors, at);
            again = not_plain(readers, vectors, at);
        }
        Row before = readers->position;
        Window windows[FLAC_VECTORS];
        UNROLL for (int vector = 0; vector < vectors; vector++) windows[vector] = peek_lanes(readers, vector);
        UNROLL for (int first = 0; first < vectors; first += TURNS)
            again |= read_quad(readers, first, windows + first, residuals);
        if (__builtin_expect(again != 0, 0)) read_again(readers, again, &before, at, residuals);
    }
}

void read_strip(RiceReaders *readers, uint32_t at, Row residuals[STRIP]) {
    if (readers->busy_lanes <= TURNS * LANES)
        read_vectors(readers, TURNS, at, residuals);
    else
        read_vectors(readers, FLAC_VECTORS, at, residuals);
}

#else  // Without a shift for each lane, one lane after another is faster.

void begin_rice(RiceReaders *readers, const uint32_t *words, Subframe subframes[FLAC_LANES]) {
    *readers = (RiceReaders){words, subframes};
}

void read_strip(RiceReaders *readers, uint32_t at, Row residuals[STRIP]) {
    for (int lane = 0; lane < FLAC_LANES; lane++)
        take_residuals(&readers->subframes[lane], at, STRIP, &residuals->lanes[lane], FLAC_LANES);
}

void end_rice(RiceReaders *readers) { (void)readers; }

#endif
