// The profile of one program in one process: its ring, its stacks and its heaps. Exec ends it, and
// the next program gets another.
//
// The gate creates it, and one worker then owns it. Other threads may find it in the service, under
// that lock, and use only what is marked as shared.
#pragma once

#include "heap/stacks.h"
#include "heap/state.h"
#include "heap/threads.h"

struct heap {
	struct ledger ledger;
	char name[WIRE_NAME_BYTES];
	uint32_t id; // The first of the client's ids that has this name.
	uint64_t first_interval, widest_interval;
	uint64_t stream_sequence;

	// For snapshots.c.
	uint64_t seen_peak, peak_time, peak_coarse_time;
	uint64_t dumped_peak, dump_time, dump_coarse_time;
	uint64_t thinned_dumps;
	uint32_t thinned_in_a_row;
	level_list levels;
	struct level last_level;
};

// How hard the client has been pressing on its ring, for pressure.c.
struct pressure {
	uint64_t blocked_us, since_ns;
	uint32_t hard_periods, calm_periods;
	uint64_t largest_backlog;
};

// What this profile has added to its session's totals so far.
struct contribution {
	uint64_t live_bytes, allocated_bytes, allocations, samples, complete_stacks;
};

struct heap_profile {
	// Shared: these never change, but for the name and parent in `program`.
	struct heap_session *session;
	struct user *user;
	struct worker *worker;
	struct program_identity program;
	pid_t own_pid; // In its own pid namespace.
	uint64_t start_ticks;
	bool in_started_tree;
	bool is_new_program; // The client has seen every allocation in the address space.
	int pidfd;
	struct ring_reader ring; // Shared for ring_beat() and its control block.
	atomic_bool abandoned;

	struct record_scratch *scratch;
	struct stacks stacks;
	struct threads threads;
	struct heap *heap_by_id[WIRE_MAX_HEAPS];
	VEC(struct heap *) heaps;
	struct memory_process *memory;
	struct buf cmdline;
	bool cmdline_dumped;
	bool malloc_bypassed;
	bool announced_exec; // And has not taken that back.
	bool streams;
	streamed_event_list streamed;
	uint64_t stream_time;

	enum heap_end forced_end; // Set when the profile cannot go on.
	struct error *problem;	  // Why, if the user should be told.
	bool timed_out;

	struct pressure pressure;
	struct contribution contributed;
	uint64_t charged_bytes;	 // To the user.
	uint64_t reserved_bytes; // In the sink, for the last dump.
	uint64_t dumped_frame_lookups;
	uint64_t next_check_ns, next_sweep_ns;
};

struct profile_origin {
	struct heap_session *session;
	struct user *user;
	struct worker *worker;
	uint64_t program_id;
	gid_t gid;
	const struct candidate *candidate;
	const struct wire_hello *hello;
};

// While the program waits. On success it has taken the descriptors and set them to -1, and the
// ring's is the caller's to send and close.
struct error *heap_profile_create(const struct profile_origin *origin, struct wire_hello_fds *fds,
				  int *ring_fd_ret, struct heap_profile **ret);

// These three are shared. An abandoned profile's client never got its welcome.
bool heap_profile_has_exited(const struct heap_profile *profile);
bool heap_profile_is_recording(const struct heap_profile *profile);
void heap_profile_abandon(struct heap_profile *profile);

// The rest is for the worker.

void heap_profile_begin(struct heap_profile *profile, struct record_scratch *scratch);

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_SOME,
	ACTIVITY_GROWING, // A heap has reached a new peak.
	ACTIVITY_BEHIND,  // Records are left in the ring.
};

// Applies about that many bytes of records, and does whatever else is due. The caller then ends the
// profile if forced_end is set.
enum activity heap_profile_run(struct heap_profile *profile, uint64_t budget_bytes,
			       uint64_t now_ns);

// Drains the ring, takes the last dumps, leaves the service and frees the profile.
void heap_profile_end(struct heap_profile *profile, enum heap_end end);

// The first cause stands. Takes over the problem, which may be NULL.
void heap_profile_force_end(struct heap_profile *profile, enum heap_end end, struct error *problem);

void heap_profile_force_corrupted(struct heap_profile *profile);

// Gives the client's heap id a name, and starts it if the config wants it.
void heap_profile_register_heap(struct heap_profile *profile, uint32_t id, const char *name);

// Tells the session's totals and the memory source how the heaps stand.
void heap_profile_publish(struct heap_profile *profile);

// Whether the process still has the address space that the client is in.
bool heap_profile_has_address_space(const struct heap_profile *profile);

// Servers rewrite their command lines.
void heap_profile_read_name(struct heap_profile *profile);
