// Where a recording's packets go: a file, or Perfetto's traced.
//
// Packets are written on sequences. A sequence keeps its packets in order and has its own interned
// ids. It is used by one thread at a time; everything that takes the sink itself is thread-safe.
//
// A sink that has not failed drops nothing, since one lost packet spoils a whole sequence. It is
// for sources to write less when sink_pressure() says so.
#pragma once

#include "base/macros.h"

struct sink;

// Implementations embed this.
struct sequence {
	struct sink *sink;
};

// 0 means that there is room. At level n a source keeps about one in 2^n of the samples and
// snapshots that it can do without. At SINK_FULL it writes only its last words: final snapshots,
// statistics and notes.
enum {
	SINK_FULL = 16
};

struct sink_ops {
	struct sequence *(*open)(struct sink *sink);
	// Takes one encoded Packet, without tag, length or sequence id. Copies it.
	void (*write)(struct sequence *sequence, const void *packet, size_t size);
	void (*flush)(struct sequence *sequence);
	void (*close)(struct sequence *sequence);
	// These may be NULL.
	unsigned (*pressure)(struct sink *sink);
	void (*reserve)(struct sink *sink, int64_t change_bytes);
	bool (*failed)(struct sink *sink);
};

// Implementations embed this.
struct sink {
	const struct sink_ops *ops;
};

// Never fails. Close every sequence before the sink ends.
static inline struct sequence *sequence_open(struct sink *sink)
{
	return sink->ops->open(sink);
}

// May wait for a slow consumer, but never for one that has failed. See also trace/packet.h.
static inline void sequence_write(struct sequence *sequence, const void *packet, size_t size)
{
	sequence->sink->ops->write(sequence, packet, size);
}

// Sends what was written on its way now, without waiting for it to arrive. Call it after a heap
// snapshot, and when asked to flush.
static inline void sequence_flush(struct sequence *sequence)
{
	sequence->sink->ops->flush(sequence);
}

// Flushes and frees the sequence. Accepts NULL.
static inline void sequence_close(struct sequence *sequence)
{
	if (sequence)
		sequence->sink->ops->close(sequence);
}

// From 0 to SINK_FULL. Cheap enough to ask for each sample.
static inline unsigned sink_pressure(struct sink *sink)
{
	return sink->ops->pressure ? sink->ops->pressure(sink) : 0;
}

// Adds to, or takes from, the room kept for last words. Sizes are of packets before compression.
// A source keeps its share near the size of the final snapshots that it still owes.
static inline void sink_reserve(struct sink *sink, int64_t change_bytes)
{
	if (sink->ops->reserve)
		sink->ops->reserve(sink, change_bytes);
}

// True once nothing more can be delivered, as on a full disk. Writes are then discarded, and the
// pressure is SINK_FULL.
static inline bool sink_failed(struct sink *sink)
{
	return sink->ops->failed && sink->ops->failed(sink);
}
