#pragma once

#include "calls.h"

// copy(copies, statuses, output, pages, sources, opening, pad): copies members into the output, as COPY in tables.py
// describes, and returns the bytes that it read from files. A member must begin with the bytes of `opening`.
int64_t copy(const Argument *arguments, Scratch scratch);
