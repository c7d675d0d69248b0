// The insides of a service and its sessions, for the files of src/heap.
//
// Four kinds of thread meet here. The main thread starts and stops sessions. The gate accepts
// connections and admits programs. Each worker owns the profiles that it was given. A writer for
// each session encodes dumps. The service's lock guards what the first three share; it is taken
// before a worker's, and never while draining a ring.
#pragma once

#include "base/loop.h"
#include "base/thread.h"
#include "heap/events.h"
#include "heap/follower.h"
#include "heap/service.h"
#include "heap/spare_ring.h"
#include "heap/targets.h"
#include "heap/users.h"

#include <stdatomic.h>

struct heap_service {
	struct loop *loop;
	unsigned max_workers;
	bool check_walks;

	VEC(struct heap_listener *) listeners; // Main thread.

	pthread_mutex_t lock;
	pthread_cond_t profile_ended;
	struct run_directory
		*run_directory;		  // NULL until opened. The main thread reads it unlocked.
	struct sockets *unlisted_sockets; // In place of the run directory's.
	struct gate *gate;		  // NULL until needed.
	VEC(struct heap_session *) sessions; // Those that take programs, oldest first.
	struct map profiles;		     // By pid, the latest of each.
	VEC(struct worker *) workers;
	size_t session_count; // Those that have not finished stopping.
	struct users users;
};

// What workers add to, for struct heap_stats.
struct session_totals {
	_Atomic uint64_t live_bytes, peak_bytes, allocated_bytes, allocations;
	_Atomic uint64_t samples, complete_stacks, lost_records, interval_bytes;
	_Atomic uint64_t walks_compared, walks_differing;
};

struct heap_session {
	struct heap_service *service;
	struct heap_config *config;
	struct heap_output output;
	uint64_t cookie;     // Secret. Its programs' children show it.
	uint64_t block_seed; // Secret from programs too.
	struct dump_writer *writer;
	struct events events;
	struct follower follower;
	struct session_totals totals;

	// Under the service's lock.
	struct targets targets;
	struct spare_ring spare_ring;
	uint32_t profile_count;
	uint64_t profiles_seen;
	uint64_t last_program_id;

	// Main thread.
	struct loop_timer dump_timer, guardrail_timer;
	uint64_t start_ns, start_cpu_ns;
	atomic_bool closed; // Workers read it.
	bool stopped;
};

// Unpredictable to programs.
uint64_t random_secret(void);

// The heap under whose name a process's flags are written if it has no other.
static inline const char *session_main_heap(const struct heap_session *session)
{
	const struct heap_config *config = session->config;
	bool has_malloc = heap_config_interval(config, HEAP_NAME_MALLOC);
	return has_malloc || !config->heaps.count ? HEAP_NAME_MALLOC : config->heaps.items[0];
}

static inline uint64_t session_ring_bytes(const struct heap_session *session)
{
	return MIN(session->config->shmem_size_bytes ?: HEAP_DEFAULT_RING_SIZE, HEAP_MAX_RING_SIZE);
}

// These are for the main thread, but the last. They take the service's lock.
void service_add_session(struct heap_service *service, struct heap_session *session);
// The session takes no more programs, and workers end those it has.
void service_close_session(struct heap_service *service, struct heap_session *session,
			   enum heap_end end);
// Waits until its profiles have ended. After the last session the service goes back to idle.
void service_remove_session(struct heap_service *service, struct heap_session *session);
// Tells dormant clients what all the sessions want.
struct error *service_publish_targets(struct heap_service *service);

// Starts the gate if need be.
struct error *service_get_gate(struct heap_service *service, struct gate **ret);

// For the gate: where anyone may say hello, even if there is no run directory. NULL if nowhere.
const struct wire_contact *service_public_contact_locked(struct heap_service *service);
