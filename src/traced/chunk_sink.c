#include "traced/chunk_sink.h"

#include "base/map.h"
#include "base/thread.h"
#include "base/vec.h"
#include "traced/outbox.h"

#include <stdatomic.h>
#include <string.h>

#define MAX_FRAGMENTS 1023
#define FIRST_CONTINUES_PREVIOUS (1u << 10)
#define LAST_CONTINUES_IN_NEXT (1u << 11)
#define FRAGMENT_HEADER_SIZE 4
// As a fragment's length, it tells traced that packets were lost.
#define LOSS_MARK ((1u << 28) - 1)
// Sources start to write less at this backlog, and halve that again with each step.
#define PRESSURE_BYTES (16 * MIB)
#define PRESSURE_STEP_BYTES (8 * MIB)

struct chunk_header {
	uint32_t chunk_id;
	uint16_t writer_id;
	uint16_t fragments; // Their number, and the two flags.
};

_Static_assert(sizeof(struct chunk_header) == 8, "Perfetto's chunk header has 8 bytes");

struct chunk_sink {
	struct sink base;
	struct outbox *outbox;
	size_t chunk_size;
	uint32_t target_buffer;
	atomic_bool overflowed;
	pthread_mutex_t lock; // Taken before a sequence's.
	struct map sequences; // A set of pointers.
};

struct chunk_sequence {
	struct sequence base;
	pthread_mutex_t lock; // Against chunk_sink_flush().
	struct writer writer;
	struct parcel *open; // The chunk being filled, or NULL.
	uint16_t fragments;
};

static struct chunk_sink *sink_of(struct sink *base)
{
	return CONTAINER_OF(base, struct chunk_sink, base);
}

static struct chunk_sequence *sequence_of(struct sequence *base)
{
	return CONTAINER_OF(base, struct chunk_sequence, base);
}

static void send_chunk_locked(struct chunk_sequence *sequence)
{
	struct parcel *parcel = take_ptr(&sequence->open);
	if (!parcel)
		return;
	struct chunk_header header = { sequence->writer.next_chunk++, sequence->writer.id,
				       sequence->fragments };
	memcpy(parcel->chunk, &header, sizeof(header));
	// The backlog is counted by size, so a chunk that was flushed early gives its room back.
	outbox_add(sink_of(sequence->base.sink)->outbox,
		   xreallocarray(parcel, 1, sizeof(*parcel) + parcel->size));
}

// Makes sure of a chunk with room for another fragment, and returns how many bytes that may hold.
static size_t make_room_locked(struct chunk_sequence *sequence)
{
	const struct chunk_sink *sink = sink_of(sequence->base.sink);
	size_t limit = sink->chunk_size - FRAGMENT_HEADER_SIZE;
	if (sequence->open && (sequence->open->size >= limit ||
			       (sequence->fragments & MAX_FRAGMENTS) == MAX_FRAGMENTS))
		send_chunk_locked(sequence);
	if (!sequence->open) {
		sequence->open = xmalloc(sizeof(struct parcel) + sink->chunk_size);
		*sequence->open = (struct parcel){ .kind = PARCEL_CHUNK,
						   .id = sink->target_buffer,
						   .size = sizeof(struct chunk_header) };
		sequence->fragments = 0;
	}
	return limit - sequence->open->size;
}

// The length is a varint padded to four bytes. Returns where the fragment's bytes go.
static uint8_t *start_fragment_locked(struct chunk_sequence *sequence, size_t length)
{
	uint8_t *out = sequence->open->chunk + sequence->open->size;
	for (int i = 0; i < FRAGMENT_HEADER_SIZE; i++, length >>= 7)
		*out++ = (length & 0x7f) | (i < FRAGMENT_HEADER_SIZE - 1 ? 0x80 : 0);
	sequence->open->size += FRAGMENT_HEADER_SIZE;
	sequence->fragments++;
	return out;
}

static void append_packet(struct chunk_sequence *sequence, const uint8_t *bytes, size_t size)
{
	LOCK_SCOPE(&sequence->lock);
	for (uint16_t flags = 0; size; flags = FIRST_CONTINUES_PREVIOUS) {
		size_t room = make_room_locked(sequence), length = MIN(size, room);
		memcpy(start_fragment_locked(sequence, length), bytes, length);
		sequence->open->size += length;
		bytes += length;
		size -= length;
		sequence->fragments |= flags | (size ? LAST_CONTINUES_IN_NEXT : 0);
	}
}

static void mark_loss(struct chunk_sequence *sequence)
{
	LOCK_SCOPE(&sequence->lock);
	make_room_locked(sequence);
	start_fragment_locked(sequence, LOSS_MARK);
	send_chunk_locked(sequence);
}

bool chunk_sink_overflowed(struct sink *sink)
{
	return atomic_load_explicit(&sink_of(sink)->overflowed, memory_order_relaxed);
}

static bool has_failed(struct sink *sink)
{
	return chunk_sink_overflowed(sink) || outbox_is_closed(sink_of(sink)->outbox);
}

static void write_packet(struct sequence *base, const void *packet, size_t size)
{
	struct chunk_sequence *sequence = sequence_of(base);
	struct chunk_sink *sink = sink_of(base->sink);
	if (has_failed(base->sink))
		return;
	if (sequence->writer.id && outbox_admit(sink->outbox)) {
		append_packet(sequence, packet, size);
	} else if (!outbox_is_closed(sink->outbox)) {
		sink->overflowed = true;
		if (sequence->writer.id)
			mark_loss(sequence);
	}
}

static void flush_sequence(struct sequence *base)
{
	struct chunk_sequence *sequence = sequence_of(base);
	LOCK_SCOPE(&sequence->lock);
	send_chunk_locked(sequence);
}

static struct sequence *open_sequence(struct sink *base)
{
	struct chunk_sink *sink = sink_of(base);
	struct chunk_sequence *sequence = NEW(struct chunk_sequence);
	sequence->base.sink = base;
	sequence->writer = outbox_open_writer(sink->outbox);
	pthread_mutex_init(&sequence->lock, NULL);
	LOCK_SCOPE(&sink->lock);
	map_insert(&sink->sequences, (uintptr_t)sequence)->pointer = &sequence->base;
	return &sequence->base;
}

static void close_sequence(struct sequence *base)
{
	struct chunk_sequence *sequence = sequence_of(base);
	struct chunk_sink *sink = sink_of(base->sink);
	LOCK_SCOPE(&sink->lock);
	map_remove(&sink->sequences, (uintptr_t)sequence);
	flush_sequence(base);
	outbox_close_writer(sink->outbox, sequence->writer);
	pthread_mutex_destroy(&sequence->lock);
	free(sequence);
}

static unsigned pressure(struct sink *sink)
{
	if (has_failed(sink))
		return SINK_FULL;
	size_t backlog = outbox_backlog(sink_of(sink)->outbox);
	if (backlog < PRESSURE_BYTES)
		return 0;
	return (unsigned)MIN(1 + (backlog - PRESSURE_BYTES) / PRESSURE_STEP_BYTES, SINK_FULL);
}

struct sink *chunk_sink_create(struct outbox *outbox, size_t chunk_size, uint32_t target_buffer)
{
	static const struct sink_ops ops = {
		.open = open_sequence,
		.write = write_packet,
		.flush = flush_sequence,
		.close = close_sequence,
		.pressure = pressure,
		.failed = has_failed,
	};
	struct chunk_sink *sink = NEW(struct chunk_sink);
	sink->base.ops = &ops;
	sink->outbox = outbox;
	sink->chunk_size = chunk_size;
	sink->target_buffer = target_buffer;
	pthread_mutex_init(&sink->lock, NULL);
	return &sink->base;
}

void chunk_sink_flush(struct sink *base)
{
	struct chunk_sink *sink = sink_of(base);
	LOCK_SCOPE(&sink->lock);
	MAP_EACH(entry, &sink->sequences)
		flush_sequence(entry->pointer);
}

void chunk_sink_destroy(struct sink *base)
{
	struct chunk_sink *sink = sink_of(base);
	map_deinit(&sink->sequences);
	pthread_mutex_destroy(&sink->lock);
	free(sink);
}
