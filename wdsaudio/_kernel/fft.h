// A complex discrete Fourier transform in each lane, in place, for the sizes that fft.py can plan.
//
// The spectrum stays in scrambled order, in which bin k is at positions[k], so nothing is ever sorted. Both
// functions use the forward sign. To go back, put each bin k where bin -k belongs, and divide by the size.
#pragma once

#include "calls.h"
#include "lanes.h"

#define MAX_FFT_SIZE (1 << 17)
#define MAX_PASSES 17

typedef struct {
    Floats re, im;
} Complex;

typedef struct {
    int32_t size, passes;
    const int32_t *radices;
    const int32_t *positions;
    const float *roots;  // The real and imaginary part of exp(-2 pi i k / size), for each k.
} Fft;

// Takes a plan from fft.py off the start of `plan`. False if it is not one.
bool take_fft(Fft *fft, Buffer *plan);

void fft_to_scrambled(const Fft *fft, Complex *values);
void fft_from_scrambled(const Fft *fft, Complex *values);

INLINE Complex times(Complex value, float re, float im) {
    return (Complex){value.re * re - value.im * im, value.re * im + value.im * re};
}
