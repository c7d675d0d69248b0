#include "trace/file_sink.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "trace/batch.h"
#include "trace/packet.h"
#include "trace/wire.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
	FIELD_SEQUENCE_ID = 10
};

#define MAX_DELAY_NS (250 * NS_PER_MS)
#define CLOCK_SNAPSHOT_PERIOD_NS (10 * NS_PER_S)
// Writers wait while the disk is this far behind.
#define MAX_PENDING_BYTES (64 * MIB)

struct file_sequence {
	struct sequence base;
	uint32_t id;
};

struct file_sink {
	struct sink base;
	struct file_sink_options options;
	char *path;
	atomic_uint pressure;
	atomic_bool failed;

	pthread_mutex_t mutex;
	pthread_cond_t wanted; // There is something to write, or it has become urgent.
	pthread_cond_t taken;  // `pending` is empty again.
	struct buf pending;
	size_t in_flight_bytes;	 // Taken from `pending` and not yet in the file.
	uint64_t consumed_bytes; // What the file holds, before compression.
	uint64_t file_bytes;
	int64_t reserved_bytes;
	uint32_t sequence_count;
	bool urgent;
	bool finishing;

	// The writing thread's, until it is joined.
	pthread_t thread;
	bool has_thread;
	int fd;
	struct error *error;
	struct file_sequence own_sequence;
	struct batch_encoder encoder;
};

static struct file_sink *file_sink_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct file_sink, base);
}

// Thinning begins when half of the room is used. From there the rate falls twice as fast as the
// room that is left, so that each half of it lasts twice as long as the one before.
static unsigned pressure_locked(const struct file_sink *sink)
{
	if (atomic_load(&sink->failed))
		return SINK_FULL;
	if (!sink->options.max_size)
		return 0;
	// Packets to come are taken to compress half as well as those so far.
	double ratio =
		fmin(1, 2 * (double)(sink->file_bytes + 1) / (double)(sink->consumed_bytes + 1));
	double limit = (double)sink->options.max_size;
	double room = limit - limit / 8 - fmax(0, (double)sink->reserved_bytes) * ratio;
	double left = room - (double)sink->file_bytes -
		      (double)(sink->pending.size + sink->in_flight_bytes) * ratio;
	if (left <= 0)
		return SINK_FULL;
	return left > room / 2 ? 0 : (unsigned)fmin(2 * log2(room / left) - 1, SINK_FULL);
}

static void update_pressure_locked(struct file_sink *sink)
{
	atomic_store_explicit(&sink->pressure, pressure_locked(sink), memory_order_relaxed);
}

static void hurry_locked(struct file_sink *sink)
{
	if (!sink->urgent)
		pthread_cond_signal(&sink->wanted);
	sink->urgent = true;
}

static struct sequence *open_sequence(struct sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	struct file_sequence *sequence = NEW(struct file_sequence);
	LOCK_SCOPE(&sink->mutex);
	*sequence = (struct file_sequence){ .base.sink = base, .id = ++sink->sequence_count };
	return &sequence->base;
}

static void write_packet(struct sequence *base, const void *packet, size_t size)
{
	struct file_sink *sink = file_sink_of(base->sink);
	struct file_sequence *sequence = CONTAINER_OF(base, struct file_sequence, base);
	bool may_wait = sequence != &sink->own_sequence;
	LOCK_SCOPE(&sink->mutex);
	while (may_wait && sink->pending.size > MAX_PENDING_BYTES)
		pthread_cond_wait(&sink->taken, &sink->mutex);
	if (atomic_load(&sink->failed))
		return;
	if (!sink->pending.size)
		pthread_cond_signal(&sink->wanted);
	wire_length(&sink->pending, TRACE_FIELD_PACKET, size + 1 + wire_varint_size(sequence->id));
	buf_append(&sink->pending, packet, size);
	wire_number(&sink->pending, FIELD_SEQUENCE_ID, sequence->id);
	if (sink->pending.size > PACKET_SPLIT_BYTES)
		hurry_locked(sink);
	update_pressure_locked(sink);
}

static void flush_sequence(struct sequence *sequence)
{
	struct file_sink *sink = file_sink_of(sequence->sink);
	LOCK_SCOPE(&sink->mutex);
	if (sink->pending.size)
		hurry_locked(sink);
}

static void close_sequence(struct sequence *sequence)
{
	flush_sequence(sequence);
	free(CONTAINER_OF(sequence, struct file_sequence, base));
}

static unsigned read_pressure(struct sink *base)
{
	return atomic_load_explicit(&file_sink_of(base)->pressure, memory_order_relaxed);
}

static void reserve(struct sink *base, int64_t change_bytes)
{
	struct file_sink *sink = file_sink_of(base);
	LOCK_SCOPE(&sink->mutex);
	sink->reserved_bytes += change_bytes;
	update_pressure_locked(sink);
}

static bool has_failed(struct sink *base)
{
	return atomic_load(&file_sink_of(base)->failed);
}

static struct error *write_error(const struct file_sink *sink, int errnum)
{
	struct error *err = error_from_errno(errnum, "cannot write %s", sink->path);
	if (errnum == ENOSPC || errnum == EDQUOT)
		error_hint(err, "free some space, record elsewhere with -o, or set --max-size");
	else if (errnum == EFBIG)
		error_hint(err, "raise the limit on file size (ulimit -f), or set --max-size");
	return err;
}

static void fail(struct file_sink *sink, struct error *err)
{
	pthread_mutex_lock(&sink->mutex);
	sink->error = err;
	atomic_store(&sink->failed, true);
	buf_deinit(&sink->pending);
	update_pressure_locked(sink);
	pthread_cond_broadcast(&sink->taken);
	pthread_mutex_unlock(&sink->mutex);
	if (sink->options.on_failure)
		sink->options.on_failure(sink->options.context);
}

// Waits until there are packets and they are due. Returns false when there will be no more.
static bool take_pending(struct file_sink *sink, struct buf *packets)
{
	LOCK_SCOPE(&sink->mutex);
	while (!sink->pending.size && !sink->finishing)
		pthread_cond_wait(&sink->wanted, &sink->mutex);
	if (!sink->urgent && !sink->finishing)
		cond_wait_ns(&sink->wanted, &sink->mutex, MAX_DELAY_NS);
	*packets = sink->pending;
	sink->pending = (struct buf){ 0 };
	sink->in_flight_bytes = packets->size;
	sink->urgent = false;
	pthread_cond_broadcast(&sink->taken);
	return packets->size;
}

static int write_groups(struct file_sink *sink, const struct buf *packets)
{
	CLEANUP(buf_deinit) struct buf group = { 0 };
	for (size_t at = 0, taken; at < packets->size; at += taken) {
		group.size = 0;
		taken = batch_encode(&sink->encoder, packets->data + at, packets->size - at,
				     &group);
		int errnum = fd_write_all(sink->fd, group.data, group.size);
		if (errnum)
			return errnum;
		LOCK_SCOPE(&sink->mutex);
		sink->file_bytes += group.size;
		sink->consumed_bytes += taken;
		sink->in_flight_bytes -= taken;
		update_pressure_locked(sink);
	}
	return 0;
}

// Signals are blocked here, so a closed pipe or a size limit is an error and not a death.
static void *write_file(void *data)
{
	struct file_sink *sink = data;
	uint64_t clocks_written = monotonic_ns();
	for (;;) {
		CLEANUP(buf_deinit) struct buf packets = { 0 };
		if (!take_pending(sink, &packets))
			return NULL;
		int errnum = write_groups(sink, &packets);
		if (errnum) {
			// Takes off a packet written in part. Pipes and devices refuse, which is
			// fine.
			(void)!ftruncate(sink->fd, (off_t)file_sink_size(&sink->base));
			fail(sink, write_error(sink, errnum));
			return NULL;
		}
		// The clocks drift apart, and jump when the machine sleeps.
		if (monotonic_ns() - clocks_written > CLOCK_SNAPSHOT_PERIOD_NS &&
		    read_pressure(&sink->base) < SINK_FULL) {
			packet_write_clocks(&sink->own_sequence.base);
			clocks_written = monotonic_ns();
		}
	}
}

static void write_opening(struct sequence *sequence)
{
	packet_write_clocks(sequence);
	Trace__Notes notes = TRACE__NOTES__INIT;
	PB_SET(&notes, format_version, TRACE_FORMAT_VERSION);
	Trace__Packet packet = packet_now();
	packet.cairn_notes = &notes;
	packet_write(sequence, &packet);
	sequence_flush(sequence);
}

struct sink *file_sink_create(int fd, const struct file_sink_options *options)
{
	static const struct sink_ops ops = {
		.open = open_sequence,
		.write = write_packet,
		.flush = flush_sequence,
		.close = close_sequence,
		.pressure = read_pressure,
		.reserve = reserve,
		.failed = has_failed,
	};
	struct file_sink *sink = NEW(struct file_sink);
	sink->base.ops = &ops;
	sink->options = *options;
	sink->path = xstrdup(options->path);
	sink->fd = fd;
	sink->own_sequence.base.sink = &sink->base;
	sink->own_sequence.id = ++sink->sequence_count;
	pthread_mutex_init(&sink->mutex, NULL);
	pthread_cond_init(&sink->wanted, NULL);
	pthread_cond_init(&sink->taken, NULL);
	write_opening(&sink->own_sequence.base);

	struct error *err = thread_start(&sink->thread, "cairn-file", write_file, sink);
	sink->has_thread = !err;
	if (err)
		fail(sink, error_wrap(err, "cannot write %s", sink->path));
	return &sink->base;
}

uint64_t file_sink_size(struct sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	LOCK_SCOPE(&sink->mutex);
	return sink->file_bytes;
}

struct error *file_sink_finish(struct sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	pthread_mutex_lock(&sink->mutex);
	sink->finishing = true;
	pthread_cond_signal(&sink->wanted);
	pthread_mutex_unlock(&sink->mutex);
	if (sink->has_thread)
		pthread_join(sink->thread, NULL);

	struct error *err = sink->error;
	// Network file systems may report a full disk only now.
	if (close(sink->fd) < 0 && errno != EINTR && !err)
		err = write_error(sink, errno);
	batch_encoder_deinit(&sink->encoder);
	buf_deinit(&sink->pending);
	pthread_cond_destroy(&sink->taken);
	pthread_cond_destroy(&sink->wanted);
	pthread_mutex_destroy(&sink->mutex);
	free(sink->path);
	free(sink);
	return err;
}
