// MP3: Layer III of MPEG-1, 2 and 2.5. _audio/mp3.py explains a read's `detail` and seek table.
#pragma once

#include "read.h"
#include "target.h"

#define SUBBANDS 32

typedef struct Mp3Decoder Mp3Decoder;

// What the resampler needs of the audio. The decoder skips the work for the rest.
typedef struct {
    int subbands;  // The lowest ones. Near the clip's two ends all are decoded, unless `step` is 2.
    int step;      // 1 for every frame. 2 for every second frame, which can hold the lower half of the subbands.
} Bandwidth;

// NULL if the scratch memory is too small.
Mp3Decoder *new_mp3_decoder(Scratch *scratch);

// Writes `count` stored frames, `bandwidth.step` apart, from frame `first`. False for damaged or unusual audio.
bool decode_mp3(Mp3Decoder *decoder, const Read *read, Member *member, int64_t first, int64_t count,
                Bandwidth bandwidth, Target target);
