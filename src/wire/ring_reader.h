// The engine's side of a ring. One thread at a time uses a reader.
//
// Records come in the order of their claims, except that one whose writer is held up (preempted,
// or parked by a signal) is passed over, and comes once it is finished, ahead of all that its
// thread does later. That is always a valid order, and a stuck thread never stalls the others.
// Records left unfinished by exit, exec or longjmp simply never come.
#pragma once

#include "wire/ring.h"

// The name of a ring's memfd, as a client's maps show it, is this and the engine's pid.
#define RING_FILE_PREFIX "cairn-ring-"

enum {
	RING_MAX_HOLES = 256
};

struct ring_hole {
	uint64_t start, end;
};

struct ring_reader {
	struct ring_control *control;
	_Atomic uint64_t *words;
	uint64_t size;
	uint64_t position; // All before this has been read, or is in a hole.
	uint64_t head;	   // The last value of control->head that was seen and checked.
	uint64_t limit;	   // What was last stored in control->limit.
	uint64_t released; // The position at that time.
	// How long holes have kept all records back, and the last sign of life from a writer.
	uint64_t stalled_ns, last_activity, last_activity_ns;
	bool closed;
	uint32_t hole_count;
	struct ring_hole holes[RING_MAX_HOLES]; // Claimed and passed over, oldest first.
};

// Makes an open ring of about `size` bytes with all intervals 0. `*fd_ret` is its sealed memfd, to
// send in the welcome and then close. Returns 0 or an errno value.
int ring_reader_init(struct ring_reader *reader, uint64_t size, int *fd_ret);
// Closes the ring, gives its pages back even if the client still maps them, and unmaps it.
void ring_reader_deinit(struct ring_reader *reader);

enum ring_status {
	RING_RECORD,
	RING_EMPTY,
	RING_CORRUPT
};

// Copies the next record out and checks it. Room is handed back to writers as reading goes, and
// whenever no backlog is left. After RING_CORRUPT, only close or deinit the reader.
enum ring_status ring_read(struct ring_reader *reader, union record *record);

// Bytes claimed and not yet read. To drain up to "now" while writers go on, read until
// reader->position has advanced by this much or the ring is empty.
uint64_t ring_backlog(const struct ring_reader *reader);

// Wakes the thread that holds `ticket`. Returns false if it had stopped waiting.
bool ring_answer(struct ring_reader *reader, uint32_t ticket, uint64_t value);
// Whether no thread has taken a later one.
bool ring_is_last_ticket(const struct ring_reader *reader, uint32_t ticket);

// Shows waiting clients that the engine lives. Call it on every pass and tick; any thread may, and
// one should while the worker is busy for longer than wire_config.patience_ms.
void ring_beat(struct ring_reader *reader);

// Tells the client to leave, and wakes its waiting threads. What was written can still be read.
void ring_close(struct ring_reader *reader);

struct doorbell {
	int fd; // For the welcome.
	struct doorbell_page *page;
};

// Returns 0 or an errno value.
int doorbell_init(struct doorbell *bell);
void doorbell_deinit(struct doorbell *bell);

// A worker's loop is: seen = doorbell_peek(); read every ring; doorbell_wait(seen). The wait ends
// at once if anyone has rung since the peek. A negative timeout is for ever.
uint32_t doorbell_peek(const struct doorbell *bell);
void doorbell_wait(struct doorbell *bell, uint32_t seen, int timeout_ms);
