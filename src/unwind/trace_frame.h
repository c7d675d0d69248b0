// Turns an unwound frame into a frame of the recording, for heap and CPU stacks alike.
#pragma once

#include "unwind/unwind.h"

struct frame;
struct frame_table;

// Whether the result of trace_frame() may be cached. Generated code can get a name, or another one,
// at any time.
static inline bool trace_frame_is_lasting(const struct unwind_frame *unwound)
{
	return unwound->mapping && unwound->mapping->image;
}

// Generated code is named from the process's perf map. If there is none yet, it is looked for again
// when the recording ends.
const struct frame *trace_frame(struct frame_table *table, struct space *space,
				const struct unwind_frame *unwound);
