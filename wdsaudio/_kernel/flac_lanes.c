#include "flac_lanes.h"

#include "flac_predictor.h"
#include "flac_rice.h"

void decode_subframes(const uint32_t *words, Subframe subframes[FLAC_LANES], void *const samples[FLAC_LANES]) {
    RiceReaders readers;
    Predictors predictors;
    Row residuals[STRIP];
    uint32_t longest = 0;
    for (int lane = 0; lane < FLAC_LANES; lane++) longest = MAX(longest, subframes[lane].block);
    begin_rice(&readers, words, subframes);
    begin_predictors(&predictors, subframes, samples);
    for (uint32_t at = 0; at < longest; at += STRIP) {
        read_strip(&readers, at, residuals);
        predict_strip(&predictors, at, residuals);
    }
    end_rice(&readers);
    for (int lane = 0; lane < FLAC_LANES; lane++) subframes[lane].bits.failed |= predictors.excess.lanes[lane] != 0;
}
