// The sink of a recording under traced. Each sequence cuts its packets into chunks, in the layout
// of Perfetto's shared memory, and hands the full ones to the connection's outbox. Packets arrive
// whole, so no chunk ever needs a patch.
#pragma once

#include "trace/sink.h"

struct outbox;

// The outbox must outlive the sink. The chunk size includes the header.
struct sink *chunk_sink_create(struct outbox *outbox, size_t chunk_size, uint32_t target_buffer);

// Sends on what every open sequence has written so far.
void chunk_sink_flush(struct sink *sink);

// Whether it failed because the outbox had no room, as opposed to the connection being lost.
bool chunk_sink_overflowed(struct sink *sink);

// Close its sequences first.
void chunk_sink_destroy(struct sink *sink);
