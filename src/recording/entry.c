#include "recording/entry.h"

#include "attach/attach.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/map.h"
#include "base/thread.h"
#include "heap/service.h"
#include "recording/client_library.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#define NAME_WATCH_PERIOD_NS (200 * NS_PER_MS)
#define TREE_WATCH_PERIOD_NS (500 * NS_PER_MS)
#define HIDDEN_CLIENT_PATIENCE_NS (2 * NS_PER_S)
#define HIDDEN_CLIENT_POLL_NS (10 * NS_PER_MS)

enum sighting {
	UNSEEN,
	// A new process gets a round's grace: it may be about to connect, or to run exec.
	SEEN_ONCE,
	DEALT_WITH,
	PROFILED,
};

struct attempt {
	pid_t pid;
	struct error *failure;
	bool has_entered;
};

struct entry {
	struct loop *loop;
	struct heap_service *service;
	struct heap_session *session;
	struct heap_config *config;
	enum recording_entry mode;
	struct entry_callbacks callbacks;
	struct loop_timer timer;
	struct map sightings; // Of the processes that matched in the last round, by pid.
	bool first_round;
	char *library;
	// The thread has the attempts to itself until it is joined.
	VEC(struct attempt) attempts;
	pthread_t thread;
	bool thread_runs;
	atomic_bool cancelled;
};

static void begin_round(void *data);

static bool can_be_target(pid_t pid)
{
	struct proc_stat stat;
	return pid != getpid() && !proc_read_stat(pid, &stat) && !stat.is_kernel_thread &&
	       stat.state != 'Z';
}

// Of a refusal. That a passer-by has ended is no news. A listed process is tried again only after
// exec, and the session itself tells of a program that it has lost.
static bool is_news(const struct entry *entry, pid_t pid)
{
	for (size_t i = 0; i < entry->config->pid_count; i++)
		if (entry->config->pids[i] == pid)
			return entry->first_round;
	return can_be_target(pid);
}

static void end_round(void *data)
{
	struct entry *entry = data;
	if (entry->thread_runs)
		pthread_join(entry->thread, NULL);
	entry->thread_runs = false;
	VEC_EACH(attempt, &entry->attempts) {
		if (attempt->has_entered)
			map_insert(&entry->sightings, attempt->pid)->value = PROFILED;
		if (attempt->failure && is_news(entry, attempt->pid))
			entry->callbacks.refused(entry->callbacks.context, attempt->pid,
						 attempt->failure);
		else
			error_destroy(attempt->failure);
	}
	entry->attempts.count = 0;
	if (entry->first_round)
		entry->callbacks.first_round_done(entry->callbacks.context);
	entry->first_round = false;
	if (entry->mode == RECORDING_ENTRY_KEEP_WATCH)
		loop_timer_start(entry->loop, &entry->timer, NAME_WATCH_PERIOD_NS, 0, begin_round,
				 entry);
	else if (entry->mode == RECORDING_ENTRY_ATTACH && entry->config->follow_children)
		loop_timer_start(entry->loop, &entry->timer, TREE_WATCH_PERIOD_NS, 0, begin_round,
				 entry);
}

// Without the right to read its maps, a dormant client shows only by coming.
static bool may_hide_client(pid_t pid)
{
	CLEANUP(drop_fd) int maps = proc_open(pid, "maps", O_RDONLY);
	if (maps >= 0 || errno != EACCES)
		return false;
	CLEANUP(buf_deinit) struct buf status = { 0 };
	return !geteuid() || (!proc_read(pid, "status", &status) &&
			      proc_field_number(status.data, "Uid", 0) == geteuid());
}

static void await_hidden_clients(struct entry *entry)
{
	uint64_t deadline = monotonic_ns() + HIDDEN_CLIENT_PATIENCE_NS;
	const struct timespec pause = timespec_from_ns(HIDDEN_CLIENT_POLL_NS);
	VEC_EACH(attempt, &entry->attempts) {
		if (!attempt->failure || !may_hide_client(attempt->pid))
			continue;
		while (!(attempt->has_entered =
				 heap_session_has_process(entry->session, attempt->pid)) &&
		       !entry->cancelled && monotonic_ns() < deadline)
			nanosleep(&pause, NULL);
		if (attempt->has_entered)
			error_destroy(take_ptr(&attempt->failure));
	}
}

static void *attach_to_all(void *data)
{
	struct entry *entry = data;
	VEC_EACH(attempt, &entry->attempts) {
		if (attempt->failure || entry->cancelled)
			continue;
		struct attach_request request = { .pid = attempt->pid,
						  .library = entry->library,
						  .adopt = heap_session_adopt,
						  .context = entry->session };
		attempt->failure = attach_process(&request);
		attempt->has_entered = !attempt->failure;
	}
	await_hidden_clients(entry);
	loop_post(entry->loop, end_round, entry);
	return NULL;
}

static struct error *explain_absence(pid_t pid, enum heap_client_state state)
{
	struct proc_stat stat;
	if (proc_read_stat(pid, &stat))
		return error_from_errno(ESRCH, "cannot profile the heap of process %d", pid);
	struct error *err = error_create(
		"cannot profile the heap of %s (pid %d): %s", stat.comm, pid,
		state == HEAP_CLIENT_ABSENT ? "it has no client"
					    : "its client watches another run directory");
	error_hint(err, "start the program with LD_PRELOAD=libcairn.so and the same CAIRN_RUN_DIR");
	return error_hint(err, "or let cairn enter it with ptrace: cairn daemon --attach");
}

static void consider(struct entry *entry, pid_t pid)
{
	uint64_t least_memory = entry->config->min_anonymous_memory_kb * KIB;
	if (least_memory && proc_anonymous_bytes(pid) < least_memory)
		return;
	enum heap_client_state state = heap_service_probe(entry->service, pid);
	// This has the session report who has it.
	if (state == HEAP_CLIENT_BUSY)
		heap_session_add_pid(entry->session, pid);
	if (state == HEAP_CLIENT_DORMANT || state == HEAP_CLIENT_BUSY)
		return;
	struct error *failure = NULL;
	if (entry->mode == RECORDING_ENTRY_EXPLAIN)
		failure = explain_absence(pid, state);
	else if (!entry->library)
		failure = client_library_find(&entry->library);
	VEC_PUSH(&entry->attempts, { .pid = pid, .failure = failure });
}

// A client brings its children along, but not those forked just before it came, nor those that
// cannot open the library; and a parent that was refused brings none.
static void list_targets(const struct entry *entry, const struct map *earlier, pid_list *targets)
{
	const struct heap_config *config = entry->config;
	CLEANUP(drop_vec) pid_list all = { 0 }, found = { 0 };
	if (config->names.count || config->process_cmdline.count)
		proc_list_processes(&all);
	VEC_EACH(pid, &all)
		if (*pid != getpid() && heap_config_matches_process(config, *pid))
			VEC_PUSH(&found, *pid);
	if (config->follow_children) {
		MAP_EACH(sighting, earlier)
			VEC_PUSH(&found, (pid_t)sighting->key);
		proc_add_descendants(&found);
	}
	for (size_t i = 0; entry->first_round && i < config->pid_count; i++)
		VEC_PUSH(targets, config->pids[i]);
	VEC_EACH(pid, &found)
		if (can_be_target(*pid))
			VEC_PUSH(targets, *pid);
}

static enum sighting look_at(struct entry *entry, pid_t pid, enum sighting before)
{
	if (heap_session_has_process(entry->session, pid))
		return PROFILED;
	// A client that is still there has ended its profile for a reason. Otherwise exec took it.
	if (before == PROFILED)
		return heap_service_probe(entry->service, pid) == HEAP_CLIENT_ABSENT ? SEEN_ONCE
										     : DEALT_WITH;
	if (before == SEEN_ONCE)
		consider(entry, pid);
	return before == UNSEEN ? SEEN_ONCE : DEALT_WITH;
}

static void begin_round(void *data)
{
	struct entry *entry = data;
	CLEANUP(drop_vec) pid_list targets = { 0 };
	CLEANUP(map_deinit) struct map earlier = entry->sightings;
	entry->sightings = (struct map){ 0 };
	if (!entry->config->no_running)
		list_targets(entry, &earlier, &targets);
	VEC_EACH(pid, &targets) {
		if (map_find(&entry->sightings, *pid))
			continue;
		enum sighting before = entry->first_round
					       ? SEEN_ONCE
					       : (enum sighting)map_insert(&earlier, *pid)->value;
		enum sighting now = look_at(entry, *pid, before);
		map_insert(&entry->sightings, *pid)->value = now;
	}
	if (!entry->attempts.count || entry->mode == RECORDING_ENTRY_EXPLAIN) {
		end_round(entry);
		return;
	}
	struct error *err = thread_start(&entry->thread, "cairn-attach", attach_to_all, entry);
	entry->thread_runs = !err;
	if (err)
		attach_to_all(entry);
	error_destroy(err);
}

struct entry *entry_start(struct loop *loop, struct heap_service *service,
			  struct heap_session *session, const struct heap_config *config,
			  enum recording_entry mode, struct entry_callbacks callbacks)
{
	struct entry *entry = NEW(struct entry);
	*entry = (struct entry){ .loop = loop,
				 .service = service,
				 .session = session,
				 .config = heap_config_clone(config),
				 .mode = mode,
				 .callbacks = callbacks,
				 .first_round = true };
	entry->config->all = false;
	loop_post(loop, begin_round, entry);
	return entry;
}

void entry_destroy(struct entry *entry)
{
	entry->cancelled = true;
	if (entry->thread_runs)
		pthread_join(entry->thread, NULL);
	loop_cancel_posts(entry->loop, entry);
	loop_timer_stop(entry->loop, &entry->timer);
	VEC_EACH(attempt, &entry->attempts)
		error_destroy(attempt->failure);
	VEC_FREE(&entry->attempts);
	map_deinit(&entry->sightings);
	heap_config_destroy(entry->config);
	free(entry->library);
	free(entry);
}
