#include "heap/worker.h"

#include "base/clock.h"
#include "heap/profile.h"
#include "heap/records.h"
#include "heap/snapshots.h"

#include <poll.h>
#include <stdio.h>

// One profile's turn, so that a thread of another program never waits long for an answer.
#define TURN_BYTES (512 * KIB)
#define EXIT_POLL_NS NS_PER_MS
#define STUCK_NS (30 * NS_PER_S)

enum {
	// A heap at its peak may be about to be killed, and the file has to be close behind it.
	GROWING_TICK_MS = 1,
	IDLE_TICK_MS = 16,
	UNUSED_TICK_MS = 1000,
	// After its last profile it keeps ticking for a while, so that the next need not wake it.
	LINGERING_TICKS = 16,
};

struct request {
	enum {
		REQUEST_ADOPT,
		REQUEST_DUMP,
		REQUEST_END,
		REQUEST_QUIT
	} kind;
	struct heap_profile *profile;
	// Only compared: a session with no profile on this worker may be gone.
	const struct heap_session *session;
	enum heap_end end;
	HeapDetail__Reason reason;
	char name[WIRE_NAME_BYTES];
};
typedef VEC(struct request) request_list;

struct worker {
	pthread_t thread;
	struct doorbell doorbell;
	atomic_uint load;
	_Atomic uint64_t pass_start_ns;

	pthread_mutex_t lock;
	request_list requests;
	bool sleeps_long;

	// The thread's own.
	VEC(struct heap_profile *) profiles; // Oldest first; NULL where one has ended in this pass.
	VEC(struct pollfd) pidfds;
	uint64_t next_exit_poll_ns;
	bool quitting;
	struct record_scratch *scratch;
};

int worker_doorbell_fd(const struct worker *worker)
{
	return worker->doorbell.fd;
}

unsigned worker_load(const struct worker *worker)
{
	return atomic_load(&worker->load);
}

bool worker_is_stuck(const struct worker *worker)
{
	uint64_t start_ns = atomic_load(&worker->pass_start_ns);
	return monotonic_ns() - start_ns > STUCK_NS;
}

static void send_request(struct worker *worker, const struct request *request)
{
	LOCK_SCOPE(&worker->lock);
	VEC_PUSH(&worker->requests, *request);
	// A new profile can wait for the tick: its client rings when it needs something.
	if (request->kind != REQUEST_ADOPT || worker->sleeps_long)
		doorbell_ring(worker->doorbell.page);
}

void worker_adopt(struct worker *worker, struct heap_profile *profile, enum heap_end previous_end)
{
	atomic_fetch_add(&worker->load, 1);
	send_request(worker, &(struct request){ REQUEST_ADOPT, profile, .end = previous_end });
}

void worker_dump_session(struct worker *worker, const struct heap_session *session,
			 HeapDetail__Reason reason, const char *name)
{
	struct request request = { REQUEST_DUMP, .session = session, .reason = reason };
	snprintf(request.name, sizeof(request.name), "%s", name ?: "");
	if (worker_load(worker))
		send_request(worker, &request);
}

void worker_end_session(struct worker *worker, const struct heap_session *session,
			enum heap_end end)
{
	if (worker_load(worker))
		send_request(worker,
			     &(struct request){ REQUEST_END, .session = session, .end = end });
}

static void end_profile(struct worker *worker, struct heap_profile **profile, enum heap_end end)
{
	atomic_fetch_sub(&worker->load, 1);
	heap_profile_end(take_ptr(profile), end);
}

static void adopt(struct worker *worker, const struct request *request)
{
	if (request->end)
		VEC_EACH(profile, &worker->profiles)
			if (*profile && (*profile)->program.pid == request->profile->program.pid)
				end_profile(worker, profile, request->end);
	VEC_PUSH(&worker->profiles, request->profile);
	heap_profile_begin(request->profile, worker->scratch);
}

static void serve_request(struct worker *worker, const struct request *request)
{
	if (request->kind == REQUEST_ADOPT) {
		adopt(worker, request);
		return;
	}
	worker->quitting |= request->kind == REQUEST_QUIT;
	VEC_EACH(profile, &worker->profiles) {
		if (!*profile || (*profile)->session != request->session)
			continue;
		if (request->kind == REQUEST_END) {
			end_profile(worker, profile,
				    heap_profile_has_exited(*profile) ? HEAP_END_EXIT
								      : request->end);
		} else {
			records_drain(*profile, ring_backlog(&(*profile)->ring));
			snapshots_take(*profile, request->reason, request->name);
		}
	}
}

static void serve_requests(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	request_list requests = worker->requests;
	worker->requests = (request_list){ 0 };
	worker->sleeps_long = false;
	pthread_mutex_unlock(&worker->lock);
	VEC_EACH(request, &requests)
		serve_request(worker, request);
	VEC_FREE(&requests);
}

// Polling on the tick costs one call for all processes, where a wake-up would cost one for each.
static void poll_for_exits(struct worker *worker, uint64_t now)
{
	worker->pidfds.count = 0;
	if (now < worker->next_exit_poll_ns)
		return;
	worker->next_exit_poll_ns = now + EXIT_POLL_NS;
	VEC_EACH(profile, &worker->profiles)
		VEC_PUSH(&worker->pidfds, { .fd = (*profile)->pidfd, .events = POLLIN });
	if (poll(worker->pidfds.items, worker->pidfds.count, 0) <= 0)
		worker->pidfds.count = 0;
}

static void remove_ended(struct worker *worker)
{
	size_t kept = 0;
	VEC_EACH(profile, &worker->profiles)
		if (*profile)
			worker->profiles.items[kept++] = *profile;
	worker->profiles.count = kept;
}

// Returns the liveliest of the profiles' activities.
static enum activity run_pass(struct worker *worker)
{
	uint64_t now = monotonic_ns();
	atomic_store(&worker->pass_start_ns, now);
	// Requests come second: an exit seen here may be that of a later program in the process,
	// whose adoption, which says that the earlier one ran exec, is then waiting.
	poll_for_exits(worker, now);
	serve_requests(worker);
	enum activity liveliest = ACTIVITY_NONE;
	for (size_t i = 0; i < worker->profiles.count; i++) {
		struct heap_profile **profile = &worker->profiles.items[i];
		if (!*profile)
			continue;
		if (i < worker->pidfds.count && worker->pidfds.items[i].revents) {
			end_profile(worker, profile, HEAP_END_EXIT);
			continue;
		}
		enum activity activity = heap_profile_run(*profile, TURN_BYTES, now);
		liveliest = MAX(liveliest, activity);
		if ((*profile)->forced_end)
			end_profile(worker, profile, (*profile)->forced_end);
	}
	remove_ended(worker);
	return liveliest;
}

static bool may_sleep_long(struct worker *worker)
{
	LOCK_SCOPE(&worker->lock);
	worker->sleeps_long = !worker->requests.count;
	return worker->sleeps_long;
}

static void *run_worker(void *data)
{
	struct worker *worker = data;
	worker->scratch = record_scratch_create();
	int tick_ms = GROWING_TICK_MS, empty_ticks = 0;
	for (;;) {
		uint32_t seen = doorbell_peek(&worker->doorbell);
		enum activity activity = run_pass(worker);
		if (worker->quitting)
			break;
		if (activity == ACTIVITY_BEHIND)
			continue;
		tick_ms = activity == ACTIVITY_GROWING ? GROWING_TICK_MS
						       : MIN(2 * tick_ms, IDLE_TICK_MS);
		// Clients can write to the doorbell and hide a ring, so every sleep has an end.
		empty_ticks = worker->profiles.count ? 0 : MIN(empty_ticks + 1, LINGERING_TICKS);
		bool idle = empty_ticks == LINGERING_TICKS && may_sleep_long(worker);
		doorbell_wait(&worker->doorbell, seen, idle ? UNUSED_TICK_MS : tick_ms);
	}
	record_scratch_destroy(worker->scratch);
	return NULL;
}

static void destroy_worker(struct worker *worker)
{
	doorbell_deinit(&worker->doorbell);
	VEC_FREE(&worker->profiles);
	VEC_FREE(&worker->pidfds);
	free(worker);
}

struct error *worker_start(struct worker **ret)
{
	struct worker *worker = NEW(struct worker);
	*worker = (struct worker){ .pass_start_ns = monotonic_ns(),
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	int failure = doorbell_init(&worker->doorbell);
	if (failure) {
		free(worker);
		return error_from_errno(failure, "cannot make shared memory");
	}
	struct error *err = thread_start(&worker->thread, "cairn-heap", run_worker, worker);
	if (err)
		destroy_worker(worker);
	else
		*ret = worker;
	return err;
}

void worker_stop(struct worker *worker)
{
	send_request(worker, &(struct request){ .kind = REQUEST_QUIT });
	pthread_join(worker->thread, NULL);
	destroy_worker(worker);
}
