// The size of the selected heaps over time, added up.
#pragma once

#include "report/query.h"

// Fills each of `count` equal slices of the whole run with the highest size reached in it. The
// memory of a process goes when it ends. Filters by thread and stack do not apply.
void timeline_of_heap(const struct selection *selection, int64_t *slices, size_t count);
