// Some clips of a batch's column, as the transforms hand them over.
//
// The values are floats shaped [rows, channels, width, bins]. Audio has one bin, and features with time first have
// one channel. The table is of 64-bit integers: channels, width and bins, then each clip's row and real frames.
#pragma once

#include "calls.h"
#include "lanes.h"

// The least power that is divided by (-200 dB), so that silence stays silence.
#define SILENCE 1e-20

typedef struct {
    float *values;
    int64_t channels, width, bins, count;
    const int64_t *clips;
} Column;

typedef struct {
    float *values;
    int64_t channels, stride, frames, bins;
} Clip;

// Takes the values and the table from two arguments in a row. False if they do not fit each other.
bool open_column(Column *column, const Argument *arguments);

static inline Clip clip_at(const Column *column, int64_t at) {
    int64_t stride = column->width * column->bins, row = column->clips[2 * at];
    float *values = column->values + row * column->channels * stride;
    return (Clip){values, column->channels, stride, column->clips[2 * at + 1], column->bins};
}

// The buffer's data, if it is `count` aligned items of `size` bytes. Else NULL.
static inline const void *as_items(Buffer buffer, int64_t count, size_t size) {
    return is_aligned(buffer, size) && buffer.size / size == (uint64_t)count ? buffer.data : NULL;
}

// Sums are doubles, and are taken in the same order on every processor.
double sum_of(const float *values, int64_t count);
double sum_of_squares(const float *values, int64_t count, double centre);

// The square root. The kernel links no maths library.
double root_of(double value);

// These look at a clip's real frames alone.
double mean_of(Clip clip);
double power_of(Clip clip);
float peak_of(Clip clip);
