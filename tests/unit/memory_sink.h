// A sink that keeps decoded packets in memory, for tests to look at.
#pragma once

#include "base/thread.h"
#include "base/vec.h"
#include "trace/packet.h"

struct memory_sink {
	struct sink base;
	pthread_mutex_t mutex;
	VEC(Trace__Packet *) packets;
};

static inline struct sequence *memory_sink_open(struct sink *sink)
{
	struct sequence *sequence = NEW(struct sequence);
	sequence->sink = sink;
	return sequence;
}

static inline void memory_sink_write(struct sequence *sequence, const void *bytes, size_t size)
{
	struct memory_sink *sink = CONTAINER_OF(sequence->sink, struct memory_sink, base);
	Trace__Packet *packet = trace__packet__unpack(NULL, size, bytes);
	if (!packet)
		abort();
	LOCK_SCOPE(&sink->mutex);
	VEC_PUSH(&sink->packets, packet);
}

static inline void memory_sink_flush(struct sequence *sequence)
{
	(void)sequence;
}

static inline void memory_sink_close(struct sequence *sequence)
{
	free(sequence);
}

static inline void memory_sink_init(struct memory_sink *sink)
{
	static const struct sink_ops ops = { .open = memory_sink_open,
					     .write = memory_sink_write,
					     .flush = memory_sink_flush,
					     .close = memory_sink_close };
	*sink = (struct memory_sink){ .base.ops = &ops, .mutex = PTHREAD_MUTEX_INITIALIZER };
}

static inline void memory_sink_deinit(struct memory_sink *sink)
{
	VEC_EACH(packet, &sink->packets)
		trace__packet__free_unpacked(*packet, NULL);
	VEC_FREE(&sink->packets);
}
