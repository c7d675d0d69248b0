// When one program's heaps are dumped, and what goes into each dump.
#pragma once

#include "heap/profile.h"

// Call it after applying records, and on each tick. Notes the heaps' sizes, and dumps any that has
// passed its written peak by a step. Returns whether a heap of some size has a new peak.
bool snapshots_watch(struct heap_profile *profile);

// The name may be empty. Dumps are thinned out as the sink fills.
void snapshots_take(struct heap_profile *profile, HeapDetail__Reason reason, const char *name);

void snapshots_take_last(struct heap_profile *profile, enum heap_end end);

// Passes on the events of stream_allocations that have gathered.
void snapshots_send_streamed(struct heap_profile *profile);
