#include "calls.h"

#include <string.h>

#include "transforms.h"

static const Call CALLS[] = {
    {"copy", "rwwRRrr", copy},
    {"fill", "rwWRRR", fill},
    {"rescale", "wrr", rescale},
    {"normalize", "wrrr", normalize},
    {"add_noise", "wrRrwrr", add_noise},
    {"convolve", "wrRrwRw", convolve},
    {"mask", "wrrrr", mask},
    {"log_mel", "rrwrrR", log_mel},
};

const Call *find_call(const char *name) {
    for (size_t at = 0; at < sizeof CALLS / sizeof *CALLS; at++)
        if (!strcmp(CALLS[at].name, name)) return &CALLS[at];
    return NULL;
}

void *take_scratch(Scratch *scratch, size_t size) {
    size_t gap = -(uintptr_t)scratch->next % 64;
    if (gap > scratch->left || size > scratch->left - gap) return NULL;
    uint8_t *memory = scratch->next + gap;
    scratch->next = memory + size;
    scratch->left -= gap + size;
    return memory;
}
