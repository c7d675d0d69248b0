// The memory that one process shares with the engine: a control block, then a ring of records
// with many writers and one reader. See ring_writer.h and ring_reader.h for the two sides.
//
// Positions count bytes from the start of the connection and never wrap. A writer claims a range
// by moving `head`, stores a header that has only the length, fills the record, and stores the
// header again with its type. The reader zeroes what it has read and raises `limit`. Every access
// to shared memory is atomic.
#pragma once

#include <stdatomic.h>

#include "wire/record.h"

enum {
	RING_CONTROL_BYTES = 8192,
	RING_MIN_BYTES = 8192,
	RING_DEFAULT_BYTES = 8 << 20,
	RING_MAX_BYTES = 500 << 20, // Sizes are rounded down to a power of two.
	RING_REPLY_SLOTS = 128,
	DOORBELL_BYTES = 4096,
};

// Why a client ended the profile by itself.
enum client_error {
	CLIENT_OK,
	CLIENT_RING_FULL,     // It was not to wait: buffer_overran.
	CLIENT_TIMED_OUT,     // It waited as long as it might: buffer_overran with HIT_TIMEOUT.
	CLIENT_ENGINE_SILENT, // The heartbeat stood still.
	CLIENT_NO_MEMORY,     // It could not map memory of its own.
	CLIENT_CONFINED,      // A seccomp filter forbids it to wait for the engine.
	CLIENT_ERRORS,
};

struct ring_reply {
	_Atomic uint32_t state;	     // 0 if free, the ticket while a thread waits, then ticket + 1.
	_Atomic uint32_t held_at_ms; // When its thread last showed that it still waits.
	_Atomic uint64_t value;
};

// The client can write to all of this, so the engine trusts none of it.
struct ring_control {
	_Alignas(128) _Atomic uint64_t head;

	// Seldom written, by the engine.
	_Alignas(128) _Atomic uint64_t limit; // Claims may end here at most.
	_Atomic uint64_t wake_at;	      // The claim that passes this rings the doorbell.
	_Atomic uint32_t open;		      // 0 tells the client to leave.
	// Bits that the engine sets and the next sampling thread takes: enum wire_request.
	_Atomic uint32_t requests;
	// Mean bytes between samples by heap id; 0 is off. The engine may change them at any time,
	// and the client doubles them as wire_config says.
	_Atomic uint64_t intervals[WIRE_MAX_HEAPS];

	_Alignas(128) _Atomic uint32_t heartbeat;
	_Atomic uint32_t room_wanted; // A futex: 1 while some writer waits for room.
	_Atomic uint32_t next_ticket;
	// The heartbeat when a wait last ran out without its moving, and when that was; 0 if none
	// has.
	_Atomic uint32_t missed_heartbeat;
	_Atomic uint64_t missed_at_us;
	_Atomic uint32_t error;	       // enum client_error
	_Atomic uint64_t full_waits;   // Times that a writer found the ring full.
	_Atomic uint64_t wait_slices;  // Moves for as long as any writer waits for anything.
	_Atomic uint64_t blocked_us;   // Time that writers spent waiting for room.
	_Atomic uint64_t lost_samples; // CPU samples dropped because the ring was full.
	struct ring_reply replies[RING_REPLY_SLOTS];
};
_Static_assert(sizeof(struct ring_control) <= RING_CONTROL_BYTES, "the control block fits");

// Tickets are even and never 0.
static inline struct ring_reply *ring_reply_for(struct ring_control *control, uint32_t ticket)
{
	return &control->replies[ticket / 2 % RING_REPLY_SLOTS];
}

// Small rings take only short records, and so cut stacks sooner.
static inline uint64_t ring_max_record_bytes(uint64_t ring_bytes)
{
	return ring_bytes / 4 < sizeof(union record) ? ring_bytes / 4 : sizeof(union record);
}

union ring_header {
	struct record_header fields;
	uint64_t word;
};

static inline uint64_t ring_pack_header(struct record_header header)
{
	return (union ring_header){ .fields = header }.word;
}

static inline struct record_header ring_unpack_header(uint64_t word)
{
	return (union ring_header){ .word = word }.fields;
}

enum wire_request {
	WIRE_REQUEST_ALLOCATOR = 1 << 0, // Asks for a RECORD_ALLOCATOR.
	// Each stack is to be sent whole once more, so that the engine can drop keys that are not.
	// The count against WIRE_MAX_STACK_KEYS starts again.
	WIRE_REQUEST_FORGET_STACKS = 1 << 1,
};

// One page for each worker, shared with all its clients. A client rings when its ring is a quarter
// full and when it waits, never for each record, so the worker also has to look on a tick. The
// worst that a hostile client can do with it is to make others wait for that tick.
struct doorbell_page {
	_Atomic uint32_t rings; // A futex.
	_Atomic uint32_t asleep;
};

// Any thread of either side may ring.
void doorbell_ring(struct doorbell_page *page);
