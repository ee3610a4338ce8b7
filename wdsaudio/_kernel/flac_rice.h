// The residuals of a subframe in each lane.
#pragma once

#include "flac_lanes.h"

// While a lane reads plain Rice codes, these rows are ahead of its subframe.
typedef struct {
    const uint32_t *words;
    Subframe *subframes;
    int busy_lanes;  // All later ones are idle.
    Row position, end, block, partition_size, parameter_bits, parameter;
    Row plain_until;  // The sample at which plain Rice codes with this parameter end.
    Row moving;       // All ones, or zero for a lane that rests.
} RiceReaders;

void begin_rice(RiceReaders *readers, const uint32_t *words, Subframe subframes[FLAC_LANES]);

// Strips are read in order. Residuals past a block's end are zero, but those of a whole turn of idle vectors
// may be left as they were.
void read_strip(RiceReaders *readers, uint32_t at, Row residuals[STRIP]);

// Leaves each subframe's bits at its end.
void end_rice(RiceReaders *readers);
