// Resampling in the frequency domain, with a filter that was measured from soxr (see filters.py).
//
// A block of source frames is transformed, the bins that both rates share are filtered, and a transform of another
// size gives the block at the new rate. Blocks overlap by the filter's reach. Two blocks of a clip are the real and the
// imaginary part of one lane.
#pragma once

#include "fft.h"
#include "target.h"

#define MAX_BLOCK_FRAMES 16384
#define PASSED_SHARE 0.98  // Of the lower rate's frequencies. The filter takes more than 30 dB off those above.

typedef struct Filter {
    int64_t rate, out_rate;
    int64_t period, out_period;  // After this many frames the two clocks tick together again.
    int64_t reach, hop;          // In output frames: what is lost at a block's start, and what is kept after that.
    int64_t head_outputs, head_inputs;
    const float *gains;  // For each bin from 0 up to the lower rate's limit.
    const float *head;   // [head_outputs, head_inputs]: what soxr adds to a clip's first outputs.
    Fft source_fft, out_fft;
    int64_t step;                 // 2 if it takes only every second frame of the source, and counts only those.
    const struct Filter *halved;  // The same filter with a step of 2, or NULL if that would lose what it passes.
} Filter;

// Output frames `start` to `stop` of one channel, and the blocks that give them.
typedef struct {
    int64_t start, stop;
    int64_t block_start;                // The output frame at which the first block begins.
    int64_t source_start, source_stop;  // All that the blocks cover, which may pass both ends of the clip.
    const float *source;
    float *out;
    bool streamed;
} Piece;

typedef struct Resampler Resampler;

// `filter->halved` is stored in `halved`.
bool open_filter(Filter *filter, Filter *halved, Buffer buffer);

// The first part of `start` to `stop` whose source takes at most `capacity` frames; empty if there is none.
// Pieces that follow each other have the very blocks that one piece would have.
Piece first_piece(const Filter *filter, int64_t start, int64_t stop, int64_t capacity);

// NULL if the scratch memory is too small.
Resampler *new_resampler(Scratch *scratch);

void resample(Resampler *resampler, const Filter *filter, const Piece *pieces, size_t count);
