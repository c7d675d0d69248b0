// The data source perfetto.metatrace: writes the engine's own events to a sink. Several may run at
// once, and each gets every event. For the loop's thread.
#pragma once

#include "trace/sink.h"

struct loop;
struct metatrace_source;

struct metatrace_source *metatrace_source_start(struct loop *loop, struct sink *sink);
void metatrace_source_flush(struct metatrace_source *source);

// Writes the last events and frees the source.
void metatrace_source_stop(struct metatrace_source *source);
