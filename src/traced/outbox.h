// What is on its way to traced over one connection: chunks and acknowledgements, in one queue, so
// that an acknowledgement can never overtake the data that it vouches for.
//
// Any thread adds to it; the connection's thread empties it into the shared memory. That thread is
// the only one that waits for traced, and it keeps reading the socket meanwhile.
#pragma once

#include "base/error.h"

// Writers wait above this backlog, for as long as traced keeps taking data.
#define OUTBOX_WAIT_BYTES (2 * MIB)
// If it has taken none for this long they go on, so that a frozen traced freezes no program...
#define OUTBOX_STALL_MS 500
// ...and are refused above this backlog.
#define OUTBOX_MAX_BYTES (64 * MIB)

struct outbox;

enum parcel_kind {
	PARCEL_CHUNK,
	PARCEL_FLUSHED,
	PARCEL_STOPPED,
	PARCEL_SYNC,
};

struct parcel {
	struct parcel *next;
	enum parcel_kind kind;
	uint64_t id; // Of the chunk's buffer, the flush request, or the data source instance.
	size_t size;
	uint8_t chunk[];
};

struct error *outbox_create(struct outbox **ret);
void outbox_destroy(struct outbox *outbox);

// For writers.

// Call it before each packet. It may wait. Returns false if the packet must not be written.
bool outbox_admit(struct outbox *outbox);

// Never waits. Takes over the parcel, which is from malloc().
void outbox_add(struct outbox *outbox, struct parcel *parcel);
void outbox_add_message(struct outbox *outbox, enum parcel_kind kind, uint64_t id);

size_t outbox_backlog(const struct outbox *outbox);
bool outbox_is_closed(const struct outbox *outbox);

// Traced knows a sequence by its writer id, and its chunks by numbers that must never repeat or
// skip. Ids are used in turn, and one that comes round again goes on with its numbers.
struct writer {
	uint16_t id; // 0 if all were in use.
	uint32_t next_chunk;
};

struct writer outbox_open_writer(struct outbox *outbox);
void outbox_close_writer(struct outbox *outbox, struct writer writer);

// For the connection's thread.

// Readable after the queue stops being empty, and after outbox_close().
int outbox_wake_fd(const struct outbox *outbox);
void outbox_clear_wake(struct outbox *outbox);

// NULL if there is none. It stays valid until outbox_remove_first().
const struct parcel *outbox_first(struct outbox *outbox);
void outbox_remove_first(struct outbox *outbox);

// From any thread. Wakes all who wait; whatever is added from now on is dropped.
void outbox_close(struct outbox *outbox);
