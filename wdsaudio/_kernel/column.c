#include "column.h"

#define PARTS 16  // Sums kept apart, so that the compiler can give each a lane.

bool open_column(Column *column, const Argument *arguments) {
    Buffer values = arguments[0].buffers[0], table = arguments[1].buffers[0];
    if (!is_aligned(values, 4) || !is_aligned(table, 8) || table.size < 24) return false;
    const int64_t *header = (const int64_t *)table.data;
    int64_t rows = (int64_t)(values.size / 4);
    for (int axis = 0; axis < 3; axis++) {
        if (!within(header[axis], 1, rows)) return false;
        rows /= header[axis];
    }
    const int64_t *clips = header + 3, count = (int64_t)(table.size - 24) / 16;
    *column = (Column){(float *)values.data, header[0], header[1], header[2], count, clips};
    for (int64_t at = 0; at < count; at++)
        if (!within(clips[2 * at], 0, rows - 1) || !within(clips[2 * at + 1], 0, column->width)) return false;
    return true;
}

INLINE double total(const float *values, int64_t count, double centre, bool squared) {
    double parts[PARTS] = {0}, sum = 0;
    int64_t at = 0;
    for (; at + PARTS <= count; at += PARTS)
        _Pragma("GCC unroll 1") for (int part = 0; part < PARTS; part++) {
            double value = values[at + part];
            parts[part] += squared ? (value - centre) * (value - centre) : value;
        }
    for (; at < count; at++) sum += squared ? (values[at] - centre) * (values[at] - centre) : values[at];
    for (int part = 0; part < PARTS; part++) sum += parts[part];
    return sum;
}

double sum_of(const float *values, int64_t count) { return total(values, count, 0, false); }

double sum_of_squares(const float *values, int64_t count, double centre) { return total(values, count, centre, true); }

// Halving the exponent gives a guess within 7%, and each of Heron's steps doubles its right digits.
double root_of(double value) {
    if (value == 0) return 0;
    uint64_t bits;
    double root;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits >> 1) + (UINT64_C(1023) << 51);
    memcpy(&root, &bits, sizeof root);
    for (int step = 0; step < 4; step++) root = (root + value / root) / 2;
    return root;
}

double mean_of(Clip clip) {
    double sum = 0;
    for (int64_t channel = 0; channel < clip.channels; channel++)
        sum += sum_of(clip.values + channel * clip.stride, clip.frames * clip.bins);
    return sum / (double)MAX(1, clip.channels * clip.frames * clip.bins);
}

double power_of(Clip clip) {
    double sum = 0;
    for (int64_t channel = 0; channel < clip.channels; channel++)
        sum += sum_of_squares(clip.values + channel * clip.stride, clip.frames * clip.bins, 0);
    return sum / (double)MAX(1, clip.channels * clip.frames * clip.bins);
}

// Without their signs, floats are ordered like their bits, with NaN above all.
float peak_of(Clip clip) {
    int32_t highest = 0;
    for (int64_t channel = 0; channel < clip.channels; channel++)
        for (int64_t at = 0; at < clip.frames * clip.bins; at++) {
            int32_t bits;
            memcpy(&bits, clip.values + channel * clip.stride + at, sizeof bits);
            highest = MAX(highest, bits & INT32_MAX);
        }
    float peak;
    memcpy(&peak, &highest, sizeof peak);
    return peak;
}
