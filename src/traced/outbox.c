#include "traced/outbox.h"

#include "base/clock.h"
#include "base/thread.h"
#include "base/vec.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_WRITERS 32767

struct writer_slot {
	uint32_t next_chunk;
	bool in_use;
};

struct outbox {
	int wake_fd;
	pthread_mutex_t lock;
	pthread_cond_t shrunk;
	// Written under the lock. Readers without it only use them as hints.
	atomic_size_t backlog;
	atomic_bool closed;

	struct parcel *first, **tail;
	uint64_t progress_ns; // When a parcel last left, or the queue stopped being empty.
	VEC(struct writer_slot) writers; // By id less one.
	size_t next_writer;
};

struct error *outbox_create(struct outbox **ret)
{
	int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wake_fd < 0)
		return error_from_errno(errno, "cannot create an eventfd");
	struct outbox *outbox = *ret = NEW(struct outbox);
	outbox->wake_fd = wake_fd;
	outbox->tail = &outbox->first;
	pthread_mutex_init(&outbox->lock, NULL);
	pthread_cond_init(&outbox->shrunk, NULL);
	return NULL;
}

void outbox_destroy(struct outbox *outbox)
{
	while (outbox->first)
		outbox_remove_first(outbox);
	VEC_FREE(&outbox->writers);
	pthread_cond_destroy(&outbox->shrunk);
	pthread_mutex_destroy(&outbox->lock);
	close(outbox->wake_fd);
	free(outbox);
}

size_t outbox_backlog(const struct outbox *outbox)
{
	return atomic_load_explicit(&outbox->backlog, memory_order_relaxed);
}

bool outbox_is_closed(const struct outbox *outbox)
{
	return atomic_load_explicit(&outbox->closed, memory_order_relaxed);
}

static void wait_for_room(struct outbox *outbox)
{
	LOCK_SCOPE(&outbox->lock);
	while (outbox_backlog(outbox) > OUTBOX_WAIT_BYTES && !outbox_is_closed(outbox)) {
		uint64_t now = monotonic_ns();
		uint64_t stalled_at = outbox->progress_ns + OUTBOX_STALL_MS * NS_PER_MS;
		if (now >= stalled_at)
			return;
		cond_wait_ns(&outbox->shrunk, &outbox->lock, stalled_at - now);
	}
}

bool outbox_admit(struct outbox *outbox)
{
	if (outbox_backlog(outbox) > OUTBOX_WAIT_BYTES)
		wait_for_room(outbox);
	return outbox_backlog(outbox) < OUTBOX_MAX_BYTES && !outbox_is_closed(outbox);
}

static size_t parcel_bytes(const struct parcel *parcel)
{
	return sizeof(*parcel) + parcel->size;
}

void outbox_add(struct outbox *outbox, struct parcel *parcel)
{
	LOCK_SCOPE(&outbox->lock);
	if (outbox_is_closed(outbox)) {
		free(parcel);
		return;
	}
	if (!outbox->first) {
		outbox->progress_ns = monotonic_ns();
		eventfd_write(outbox->wake_fd, 1);
	}
	parcel->next = NULL;
	*outbox->tail = parcel;
	outbox->tail = &parcel->next;
	outbox->backlog += parcel_bytes(parcel);
}

void outbox_add_message(struct outbox *outbox, enum parcel_kind kind, uint64_t id)
{
	struct parcel *parcel = NEW(struct parcel);
	parcel->kind = kind;
	parcel->id = id;
	outbox_add(outbox, parcel);
}

struct writer outbox_open_writer(struct outbox *outbox)
{
	LOCK_SCOPE(&outbox->lock);
	for (size_t tries = 0; tries < MAX_WRITERS; tries++) {
		size_t index = outbox->next_writer++ % MAX_WRITERS;
		if (index == outbox->writers.count)
			VEC_RESIZE(&outbox->writers, index + 1);
		struct writer_slot *slot = &outbox->writers.items[index];
		if (!slot->in_use) {
			slot->in_use = true;
			return (struct writer){ (uint16_t)(index + 1), slot->next_chunk };
		}
	}
	return (struct writer){ 0 };
}

void outbox_close_writer(struct outbox *outbox, struct writer writer)
{
	LOCK_SCOPE(&outbox->lock);
	if (writer.id)
		outbox->writers.items[writer.id - 1] =
			(struct writer_slot){ .next_chunk = writer.next_chunk };
}

int outbox_wake_fd(const struct outbox *outbox)
{
	return outbox->wake_fd;
}

void outbox_clear_wake(struct outbox *outbox)
{
	eventfd_t count;
	eventfd_read(outbox->wake_fd, &count);
}

const struct parcel *outbox_first(struct outbox *outbox)
{
	LOCK_SCOPE(&outbox->lock);
	return outbox->first;
}

void outbox_remove_first(struct outbox *outbox)
{
	LOCK_SCOPE(&outbox->lock);
	struct parcel *parcel = outbox->first;
	outbox->first = parcel->next;
	if (!outbox->first)
		outbox->tail = &outbox->first;
	outbox->backlog -= parcel_bytes(parcel);
	outbox->progress_ns = monotonic_ns();
	free(parcel);
	if (outbox_backlog(outbox) <= OUTBOX_WAIT_BYTES)
		pthread_cond_broadcast(&outbox->shrunk);
}

void outbox_close(struct outbox *outbox)
{
	LOCK_SCOPE(&outbox->lock);
	outbox->closed = true;
	pthread_cond_broadcast(&outbox->shrunk);
	eventfd_write(outbox->wake_fd, 1);
}
