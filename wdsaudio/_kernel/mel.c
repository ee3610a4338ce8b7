// Fbank, LogMel and WhisperFeatures, with one frame in each lane.
//
// A frame's even and odd samples are the real and imaginary parts of a transform of half the size.
#include "column.h"
#include "fft.h"
#include "target.h"
#include "transforms.h"

#define MAX_WINDOW (1 << 15)
#define MAX_BINS (1 << 12)
#define MAX_HOP (1 << 24)
#define PRE_EMPHASIS 0.97f
#define LN_2 0.69314718f
#define LOG10_E 0.43429448f
#define WHISPER_RANGE 8  // In powers of ten, below the clip's loudest cell.

enum { KALDI, CENTRED, MAGNITUDES, WHISPER };  // MAGNITUDES is CENTRED, with the roots of the powers.

typedef struct {
    int32_t style, size, hop, lead, bins;  // Frame k is `size` samples from k * hop - lead on.
    float floor, dither;
    Fft fft;
    const float *window;
    const float *turns;             // The real and imaginary part of exp(-pi i k / fft.size), to half of fft.size.
    const int32_t *firsts, *counts;  // The bins of the spectrum that each filter covers.
    const float *weights;
    Floats *samples, *powers, *energies;
    float *copies;  // For each lane, a frame that could not be read where it lies.
} Analysis;

static int64_t in_quads(int64_t count) { return (count + 3) / 4 * 4; }

static bool open_analysis(Analysis *analysis, Buffer plan, Scratch scratch) {
    const int32_t *header = take_words(&plan, 5);
    const float *levels = take_words(&plan, 2);
    if (!header || !levels) return false;
    Analysis it = {header[0], header[1], header[2], header[3], header[4], levels[0], levels[1]};
    if (!take_fft(&it.fft, &plan) || !within(it.style, KALDI, WHISPER) || 2 * it.fft.size > MAX_WINDOW ||
        !within(it.size, 1, 2 * it.fft.size) || !within(it.hop, 1, MAX_HOP) || !within(it.lead, 0, MAX_WINDOW) ||
        !within(it.bins, 1, MAX_BINS))
        return false;
    it.window = take_words(&plan, it.size);
    it.turns = take_words(&plan, 2 * (it.fft.size / 2 + 1));
    it.firsts = take_words(&plan, it.bins);
    it.counts = take_words(&plan, it.bins);
    if (!it.window || !it.turns || !it.firsts || !it.counts) return false;
    int64_t weights = 0;
    for (int32_t bin = 0; bin < it.bins; bin++) {
        if (!within(it.firsts[bin], 0, it.fft.size) || !within(it.counts[bin], 0, it.fft.size + 1 - it.firsts[bin]))
            return false;
        weights += it.counts[bin];
    }
    it.weights = take_words(&plan, weights);
    it.samples = take_scratch(&scratch, (size_t)in_quads(2 * it.fft.size) * sizeof(Floats));
    it.powers = take_scratch(&scratch, (size_t)(it.fft.size + 1) * sizeof(Floats));
    it.energies = take_scratch(&scratch, (size_t)it.bins * sizeof(Floats));
    it.copies = take_scratch(&scratch, (size_t)in_quads(it.size) * sizeof(Floats));
    *analysis = it;
    return it.weights && it.samples && it.powers && it.energies && it.copies;
}

// The mean of the channels. The clip goes on with zeros up to `extent`, and is mirrored back and forth outside that.
static void copy_frame(Clip clip, int64_t extent, int64_t start, int64_t size, float *copy) {
    int64_t period = MAX(1, 2 * extent - 2);
    int64_t first = MIN(size, MAX(0, -start)), stop = MAX(first, MIN(size, clip.frames - start));
    set_floats(copy, 0, size, false);
    for (int64_t channel = 0; channel < clip.channels; channel++) {
        const float *samples = clip.values + channel * clip.stride;
        for (int64_t at = first; at < stop; at++) copy[at] += samples[start + at];
        for (int64_t at = first ? 0 : stop; at < size; at = at + 1 == first ? stop : at + 1) {
            int64_t place = MAX(start + at, -start - at);
            if (place >= period) place %= period;
            place = MIN(place, period - place);
            if (place < clip.frames) copy[at] += samples[place];
        }
    }
    for (int64_t at = 0; clip.channels > 1 && at < size; at++) copy[at] /= (float)clip.channels;
}

static const float *find_frame(const Analysis *analysis, Clip clip, int64_t extent, const float *noise, int64_t frame,
                               int lane) {
    int64_t start = frame * analysis->hop - analysis->lead, size = in_quads(analysis->size);
    if (clip.channels == 1 && !noise && start >= 0 && start + size <= clip.frames) return clip.values + start;
    float *copy = analysis->copies + lane * size;
    copy_frame(clip, extent, start, size, copy);
    for (int64_t at = 0; noise && at < analysis->size; at++)
        copy[at] += noise[frame * analysis->size + at] * analysis->dither;
    return copy;
}

// Kaldi takes off the frame's mean, and then most of the sample before.
static void load_kaldi_frames(const Analysis *analysis, const void *const frames[LANES]) {
    Floats *restrict samples = analysis->samples, sums[4] = {0};
    const float *restrict window = analysis->window;
    size_t size = (size_t)analysis->size;
    for (size_t at = 0; at < size; at += 4) {
        Words quad[4];
        load_quads(frames, at, quad);
        UNROLL for (size_t step = 0; step < 4; step++) samples[at + step] = (Floats)quad[step];
        if (at + 4 <= size) UNROLL for (size_t step = 0; step < 4; step++) sums[step] += (Floats)quad[step];
    }
    for (size_t at = size / 4 * 4; at < size; at++) sums[0] += samples[at];
    Floats mean = (sums[0] + sums[1] + (sums[2] + sums[3])) / (float)size, before = samples[0] - mean;
    _Pragma("GCC unroll 4") for (size_t at = 0; at < size; at++) {
        Floats sample = samples[at] - mean;
        samples[at] = (sample - before * PRE_EMPHASIS) * window[at];
        before = sample;
    }
}

static void load_plain_frames(const Analysis *analysis, const void *const frames[LANES]) {
    Floats *restrict samples = analysis->samples;
    const float *restrict window = analysis->window;
    size_t size = (size_t)analysis->size, at = 0;
    Words quad[4];
    for (; at + 4 <= size; at += 4) {
        load_quads(frames, at, quad);
        UNROLL for (size_t step = 0; step < 4; step++) samples[at + step] = (Floats)quad[step] * window[at + step];
    }
    for (; at < size; at++)
        for (int lane = 0; lane < LANES; lane++) samples[at][lane] = ((const float *)frames[lane])[at] * window[at];
}

// Parts the transforms of the even and the odd samples, and joins them. The powers come out four times too large.
static void find_powers(const Analysis *analysis) {
    const Complex *spectrum = (const Complex *)analysis->samples;
    const int32_t *positions = analysis->fft.positions;
    const float *turns = analysis->turns;
    Floats *powers = analysis->powers;
    for (int64_t bin = 0, half = analysis->fft.size; bin <= half / 2; bin++) {
        Complex low = spectrum[positions[bin]], high = spectrum[positions[bin ? half - bin : 0]];
        Complex even = {low.re + high.re, low.im - high.im};
        Complex odd = times((Complex){low.im + high.im, high.re - low.re}, turns[2 * bin], turns[2 * bin + 1]);
        Complex sum = {even.re + odd.re, even.im + odd.im}, difference = {even.re - odd.re, even.im - odd.im};
        powers[bin] = sum.re * sum.re + sum.im * sum.im;
        powers[half - bin] = difference.re * difference.re + difference.im * difference.im;
    }
}

// NaN in `values` stays.
INLINE Floats at_least(Floats values, Floats least) {
    Ints below = values < least;
    return (Floats)(((Ints)least & below) | ((Ints)values & ~below));
}

// A normal float is 2^exponent * m, with m within a factor of root 2 from 1, and ln(m) = 2 atanh((m - 1) / (m + 1)).
INLINE Floats logarithm(Floats values) {
    const uint32_t root_half = 0x3F3504F3;
    Ints exponent = (Ints)((Words)values - root_half) >> 23;
    Floats m = (Floats)((Words)values - ((Words)exponent << 23)), z = (m - 1) / (m + 1), square = z * z;
    Floats series = z * (2 + square * (2.f / 3 + square * (2.f / 5 + square * (2.f / 7))));
    // The last term is zero, but NaN where the value is not finite.
    return to_floats(exponent) * LN_2 + series + (values - values);
}

// Halving a float's bits about halves its exponent, and each of Newton's steps then doubles the correct digits.
static void find_magnitudes(const Analysis *analysis) {
    for (int64_t bin = 0; bin <= analysis->fft.size; bin++) {
        Floats power = analysis->powers[bin], root = (Floats)(((Words)power >> 1) + 0x1FBD1DF5);
        UNROLL for (int step = 0; step < 3; step++) root = (root + power / root) / 2;
        analysis->powers[bin] = root;
    }
}

static void find_energies(const Analysis *analysis) {
    const float *weights = analysis->weights;
    const int32_t *firsts = analysis->firsts, *counts = analysis->counts, bins = analysis->bins;
    Floats *energies = analysis->energies, *all_powers = analysis->powers, floor = analysis->floor - (Floats){0};
    for (int32_t bin = 0; bin < bins; bin++) {
        const Floats *powers = all_powers + firsts[bin];
        Floats sum = {0};
        for (int32_t at = 0; at < counts[bin]; at++) sum += powers[at] * *weights++;
        energies[bin] = sum;
    }
    for (int32_t bin = 0; bin < bins; bin++) energies[bin] = logarithm(at_least(energies[bin], floor));
}

static void store_time_first(const Floats *energies, Clip out, int64_t first) {
    void *rows[LANES];
    int64_t bin = 0;
    for (int lane = 0; lane < LANES; lane++) rows[lane] = out.values + MIN(first + lane, out.frames - 1) * out.bins;
    for (; bin + 4 <= out.bins; bin += 4) {
        Words quad[4];
        UNROLL for (int step = 0; step < 4; step++) quad[step] = (Words)energies[bin + step];
        store_quads(rows, (size_t)bin, quad);
    }
    for (; bin < out.bins; bin++)
        for (int lane = 0; lane < LANES; lane++) ((float *)rows[lane])[bin] = energies[bin][lane];
}

static Floats store_time_last(const Floats *energies, Clip out, int64_t first, Floats loudest) {
    for (int64_t bin = 0; bin < out.channels; bin++) {
        float *row = out.values + bin * out.stride + first;
        if (first + LANES <= out.frames)
            store_floats(row, energies[bin]);
        else
            memcpy(row, energies + bin, (size_t)(out.frames - first) * sizeof(float));
        loudest = at_least(loudest, energies[bin]);
    }
    return loudest;
}

// The frames that were not computed hold only padding, and so the least value.
static void scale_for_whisper(Clip out, float silence, Floats loudest) {
    float least = silence * LOG10_E;
    for (int lane = 0; lane < LANES; lane++) least = MAX(least, loudest[lane] * LOG10_E - WHISPER_RANGE);
    for (int64_t bin = 0; bin < out.channels; bin++) {
        float *row = out.values + bin * out.stride;
        for (int64_t at = 0; at < out.frames; at++) {
            float value = row[at] * LOG10_E;
            row[at] = ((value < least ? least : value) + 4) / 4;
        }
        set_floats(row + out.frames, (least + 4) / 4, out.stride - out.frames, true);
    }
}

static void analyse_clip(const Analysis *analysis, Clip clip, Clip out, const float *noise) {
    bool whisper = analysis->style == WHISPER;
    int64_t extent = whisper ? out.stride * analysis->hop : clip.frames;
    Floats silence = logarithm(analysis->floor - (Floats){0}), loudest = silence;
    for (int64_t first = 0; first < out.frames; first += LANES) {
        const void *frames[LANES];
        for (int lane = 0; lane < LANES; lane++)
            frames[lane] = first + lane < out.frames ? find_frame(analysis, clip, extent, noise, first + lane, lane)
                                                     : frames[lane - 1];
        analysis->style == KALDI ? load_kaldi_frames(analysis, frames) : load_plain_frames(analysis, frames);
        size_t unused = (size_t)(2 * analysis->fft.size - analysis->size);
        memset(analysis->samples + analysis->size, 0, unused * sizeof(Floats));
        fft_to_scrambled(&analysis->fft, (Complex *)analysis->samples);
        find_powers(analysis);
        if (analysis->style == MAGNITUDES) find_magnitudes(analysis);
        find_energies(analysis);
        if (whisper)
            loudest = store_time_last(analysis->energies, out, first, loudest);
        else
            store_time_first(analysis->energies, out, first);
    }
    if (whisper)
        scale_for_whisper(out, silence[0], loudest);
    else
        set_floats(out.values + out.frames * out.bins, 0, out.stride - out.frames * out.bins, false);
}

int64_t log_mel(const Argument *arguments, Scratch scratch) {
    Column audio, features;
    Analysis analysis;
    Argument noises = arguments[5];
    if (!open_column(&audio, arguments) || !open_column(&features, arguments + 2) ||
        !open_analysis(&analysis, arguments[4].buffers[0], scratch))
        return BAD_ARGUMENTS;
    int64_t bins = analysis.style == WHISPER ? features.channels : features.bins;
    if (audio.bins != 1 || audio.count != features.count || (noises.count && noises.count != (size_t)audio.count) ||
        bins != analysis.bins || features.channels * features.bins != bins || features.width > INT32_MAX)
        return BAD_ARGUMENTS;
    for (int64_t at = 0; at < audio.count; at++) {
        Clip out = clip_at(&features, at);
        const float *noise = noises.count ? as_items(noises.buffers[at], out.frames * analysis.size, 4) : NULL;
        if (noises.count && out.frames && !noise) return BAD_ARGUMENTS;
        analyse_clip(&analysis, clip_at(&audio, at), out, noise);
    }
    end_streaming();
    return 0;
}
