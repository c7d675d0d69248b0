// One connection to an engine, and the tables that last as long as it does.
//
// A session that ends has zeros mapped over all its memory, and its place is not used again until
// several more have come and gone. A thread that is still inside a hook therefore finds a closed
// ring and empty tables, and needs neither a lock nor a reference count.
#pragma once

#include "client/modules.h"
#include "client/state.h"
#include "client/trails.h"
#include "wire/ring_writer.h"

enum {
	STEP_CACHE_BITS = 14,
	SENT_STACK_SLOTS = 1 << 18,
	// Each page of these tables costs two faults, more than a short program gets back. So a new
	// session caches no steps, and keeps to the first few slots for sent stacks.
	UNCACHED_STEPS = 2048,
	FIRST_SENT_STACK_SLOTS = 256,
};

struct session_tables {
	struct trail trails[TRAIL_COUNT];
	_Atomic uint64_t steps[2][1 << STEP_CACHE_BITS]; // See steps.h.
	// From the end of this one, all that a short program uses lies in one page.
	struct module_table modules;
	_Atomic uint32_t stack_keys_used;
	atomic_bool has_unloadable_steps;
	_Alignas(64) _Atomic uint64_t sent_stacks[SENT_STACK_SLOTS];
};

struct session {
	struct ring_writer ring;
	struct session_tables *tables;
	const void *rules;
	size_t rule_bytes;
	// The engine's token, and where a run directory shows it; `token` itself if none does.
	uint64_t token;
	const uint64_t *posted_token;
	uint32_t generation; // Never 0, and different in each session of a process and its
			     // ancestors.
	uint32_t max_frames;
	_Atomic uint32_t uncached_steps; // Taken so far, up to about UNCACHED_STEPS.
	_Atomic uint32_t sent_stack_mask;
	int32_t pid;
	uint64_t seed;
	char *memory; // Holds all of the above.
	size_t memory_bytes;
};

// Maps a new session, which is not yet the current one. One thread at a time.
struct session *session_map(const struct wire_config *config, const struct wire_welcome_fds *fds);
void session_unmap(struct session *session);

// Seeds this thread's sampler and tells the engine of the thread.
void session_meet_thread(struct session *session);

static inline uint32_t session_thread_id(struct session *session)
{
	if (UNLIKELY(this_thread.generation != session->generation))
		session_meet_thread(session);
	return this_thread.tid;
}

// Adds these to a packed header that lacks them.
static inline uint64_t make_header(uint64_t header, uint64_t words, uint32_t tid)
{
	return header |
	       ring_pack_header((struct record_header){ .words = (uint16_t)words, .tid = tid });
}

// Sends a RECORD_TIME.
void session_send_time(struct session *session);

// Sends a record that ends in a string: `size` bytes of `record`, then `path`.
bool session_send_with_path(struct session *session, const void *record, size_t size,
			    const char *path);

// A killed engine leaves its ring open, but the next one takes its token out of the run directory.
static inline bool session_is_orphaned(const struct session *session)
{
	return *session->posted_token != session->token;
}

// The slow path of client_session(). It serves those of the engine's requests that are named.
struct session *client_update_session(uint32_t requests);

// Only a hook on malloc may serve a request that uses the allocator. The others can be called with
// its locks held, as by a signal handler.
enum {
	REQUESTS_ANYWHERE = WIRE_REQUEST_FORGET_STACKS,
	REQUESTS_IN_MALLOC = REQUESTS_ANYWHERE | WIRE_REQUEST_ALLOCATOR,
};

static inline struct session *client_session_inline(uint32_t requests)
{
	struct session *session = atomic_load_explicit(&this_process.session, memory_order_acquire);
	if (LIKELY(session && ring_is_open(&session->ring) && !session_is_orphaned(session) &&
		   !(atomic_load_explicit(&session->ring.control->requests, memory_order_relaxed) &
		     requests)))
		return session;
	return client_update_session(requests);
}
