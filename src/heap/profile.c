#include "heap/profile.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "heap/dump_writer.h"
#include "heap/pressure.h"
#include "heap/records.h"
#include "heap/snapshots.h"
#include "memory/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK_PERIOD_NS (250 * NS_PER_MS)
#define SWEEP_PERIOD_NS (5 * NS_PER_S)

enum {
	MAX_CMDLINE_BYTES = 4096
};

static void set_name(struct heap_profile *profile, const char *command)
{
	CLEANUP(drop_free) char *name = program_name_of(command);
	if (name[0])
		snprintf(profile->program.name, sizeof(profile->program.name), "%s", name);
}

static bool read_cmdline(pid_t pid, struct buf *cmdline)
{
	CLEANUP(drop_fd) int fd = proc_open(pid, "cmdline", O_RDONLY);
	ssize_t size =
		fd < 0 ? 0 : read(fd, buf_room(cmdline, MAX_CMDLINE_BYTES), MAX_CMDLINE_BYTES);
	cmdline->size = (size_t)MAX(size, 0);
	return size > 0;
}

bool heap_profile_has_address_space(const struct heap_profile *profile)
{
	// Nothing is mapped at 0, so this fails while the space lives, and then gives end-of-file.
	char byte;
	int mem_fd = space_mem_fd(profile->stacks.space);
	return mem_fd < 0 || pread(mem_fd, &byte, 1, 0) != 0;
}

void heap_profile_read_name(struct heap_profile *profile)
{
	CLEANUP(buf_deinit) struct buf cmdline = { 0 };
	// Checked afterwards, so that the next program's name is not taken for this one's.
	if (!read_cmdline(profile->program.pid, &cmdline) || profile->announced_exec ||
	    !heap_profile_has_address_space(profile))
		return;
	if (cmdline.size == profile->cmdline.size &&
	    !memcmp(cmdline.data, profile->cmdline.data, cmdline.size))
		return;
	profile->cmdline.size = 0;
	buf_append(&profile->cmdline, cmdline.data, cmdline.size);
	profile->cmdline_dumped = false;
	set_name(profile, buf_text(&cmdline));
}

static struct heap *heap_named(struct heap_profile *profile, uint32_t id, const char *name,
			       uint64_t interval)
{
	// Perfetto and the reports know a heap by its name alone.
	VEC_EACH(heap, &profile->heaps)
		if (!strcmp((*heap)->name, name))
			return *heap;
	struct heap *heap = NEW(struct heap);
	ledger_init(&heap->ledger, profile->stacks.trie,
		    hash_combine(profile->session->block_seed, profile->program.id));
	snprintf(heap->name, sizeof(heap->name), "%s", name);
	heap->id = id;
	heap->first_interval = heap->widest_interval = interval;
	heap->dump_time = profile->program.start_time;
	heap->dump_coarse_time = clock_ns(CLOCK_MONOTONIC_COARSE);
	VEC_PUSH(&profile->heaps, heap);
	return heap;
}

void heap_profile_register_heap(struct heap_profile *profile, uint32_t id, const char *name)
{
	const struct heap_config *config = profile->session->config;
	uint64_t interval = heap_config_interval(config, name);
	bool is_choice_of_program = id >= WIRE_HEAP_FIRST_CUSTOM && config->all_heaps;
	if (!interval || profile->heap_by_id[id] ||
	    (is_choice_of_program && !dump_writer_admit_heap(profile->session->writer, name)))
		return;
	if (id == WIRE_HEAP_MMAP)
		interval = 1;
	profile->heap_by_id[id] = heap_named(profile, id, name, interval);
	atomic_store(&profile->ring.control->intervals[id], interval);
}

static void set_identity(struct heap_profile *profile, const struct profile_origin *origin)
{
	const struct candidate *candidate = origin->candidate;
	profile->is_new_program = candidate->reason == HELLO_STARTUP;
	profile->program = (struct program_identity){
		.id = origin->program_id,
		.pid = candidate->pid,
		.parent_pid = candidate->stat.ppid,
		.uid = origin->user->uid,
		.from_startup = profile->is_new_program || candidate->reason == HELLO_FORK,
		.start_time = boottime_ns(),
	};
	profile->own_pid = origin->hello->own_pid;
	profile->start_ticks = candidate->stat.start_ticks;
	profile->in_started_tree = targets_in_started_tree(&origin->session->targets, candidate);
	profile->threads = (struct threads){ .pid = candidate->pid,
					     .in_namespace = profile->own_pid != candidate->pid };
	snprintf(profile->program.name, sizeof(profile->program.name), "%s", candidate->stat.comm);
	if (read_cmdline(candidate->pid, &profile->cmdline))
		set_name(profile, buf_text(&profile->cmdline));
	else
		buf_puts(&profile->cmdline, candidate->stat.comm);
}

struct error *heap_profile_create(const struct profile_origin *origin, struct wire_hello_fds *fds,
				  int *ring_fd_ret, struct heap_profile **ret)
{
	struct heap_session *session = origin->session;
	pid_t pid = origin->candidate->pid;
	CLEANUP(drop_fd) int pidfd = proc_open_pidfd(pid);
	if (pidfd < 0)
		return error_from_errno(errno, "cannot watch for its exit");
	struct heap_profile *profile = NEW(struct heap_profile);
	int failure = spare_ring_take(&session->spare_ring, session_ring_bytes(session),
				      &profile->ring, ring_fd_ret);
	if (failure) {
		free(profile);
		return error_from_errno(failure, "cannot make its ring");
	}
	profile->session = session;
	profile->user = origin->user;
	profile->worker = origin->worker;
	profile->pidfd = take_fd(&pidfd);
	profile->streams = session->config->stream_allocations;
	profile->malloc_bypassed = origin->hello->flags & HELLO_MALLOC_BYPASSED;
	profile->charged_bytes = profile->ring.size;
	user_charge(profile->user, (int64_t)profile->charged_bytes);
	set_identity(profile, origin);

	struct space *space =
		space_create((struct space_owner){ pid, origin->user->uid, origin->gid });
	space_adopt(space, take_fd(&fds->maps), take_fd(&fds->mem));
	stacks_init(&profile->stacks, space, session->output.frames);
	profile->stacks.check_walks = session->service->check_walks;
	heap_profile_register_heap(profile, WIRE_HEAP_MALLOC, HEAP_NAME_MALLOC);
	heap_profile_register_heap(profile, WIRE_HEAP_MMAP, HEAP_NAME_MMAP);
	*ret = profile;
	return NULL;
}

bool heap_profile_has_exited(const struct heap_profile *profile)
{
	return poll(&(struct pollfd){ .fd = profile->pidfd, .events = POLLIN }, 1, 0) > 0;
}

bool heap_profile_is_recording(const struct heap_profile *profile)
{
	return atomic_load(&profile->ring.control->open) && !heap_profile_has_exited(profile);
}

void heap_profile_abandon(struct heap_profile *profile)
{
	atomic_store(&profile->abandoned, true);
}

static void emit(struct heap_profile *profile, enum heap_event_kind kind, enum heap_end end,
		 struct error *problem)
{
	struct heap_event event = { kind,
				    profile->program.pid,
				    profile->program.name,
				    profile->program.from_startup,
				    end,
				    problem };
	// A process that lives has to be watched at once, or the way that it ends may be missed.
	if (problem || !heap_profile_has_exited(profile))
		events_emit(&profile->session->events, event);
	else
		events_emit_unhurried(&profile->session->events, event);
}

void heap_profile_begin(struct heap_profile *profile, struct record_scratch *scratch)
{
	profile->scratch = scratch;
	profile->stacks.scratch = &scratch->stack;
	profile->memory =
		memory_process_open(profile->session->output.memory, profile->program.pid,
				    space_mem_fd(profile->stacks.space), profile->is_new_program);
	uint64_t now = monotonic_ns();
	profile->pressure.since_ns = now;
	profile->next_check_ns = now + CHECK_PERIOD_NS;
	profile->next_sweep_ns = now + SWEEP_PERIOD_NS;
	emit(profile, HEAP_EVENT_CONNECTED, HEAP_END_NONE, NULL);
}

void heap_profile_force_end(struct heap_profile *profile, enum heap_end end, struct error *problem)
{
	if (profile->forced_end) {
		error_destroy(problem);
		return;
	}
	profile->forced_end = end;
	profile->problem = error_wrap(problem, "the heap profile of %s (pid %d) ended early",
				      profile->program.name, profile->program.pid);
}

void heap_profile_force_corrupted(struct heap_profile *profile)
{
	struct error *problem = error_create("it damaged the memory that it shares with cairn "
					     "(buffer_corrupted)");
	heap_profile_force_end(
		profile, HEAP_END_CORRUPTED,
		error_hint(problem, "a wild write can do this: try it under a sanitizer"));
}

static void raise_to(_Atomic uint64_t *maximum, uint64_t value)
{
	uint64_t old = atomic_load(maximum);
	while (old < value && !atomic_compare_exchange_weak(maximum, &old, value))
		;
}

static void contribute(_Atomic uint64_t *total, uint64_t *contributed, uint64_t value)
{
	if (value != *contributed)
		atomic_fetch_add_explicit(total, value - *contributed, memory_order_relaxed);
	*contributed = value;
}

void heap_profile_publish(struct heap_profile *profile)
{
	struct session_totals *totals = &profile->session->totals;
	struct contribution *own = &profile->contributed;
	uint64_t samples = 0, incomplete = 0, named_heap_bytes = 0;
	VEC_EACH(heap, &profile->heaps) {
		const struct ledger *ledger = &(*heap)->ledger;
		samples += ledger->samples;
		incomplete += ledger->incomplete_samples;
		if ((*heap)->id >= WIRE_HEAP_FIRST_CUSTOM)
			named_heap_bytes += ledger->live_bytes;
	}
	contribute(&totals->samples, &own->samples, samples);
	contribute(&totals->complete_stacks, &own->complete_stacks, samples - incomplete);
	const struct heap *heap = profile->heap_by_id[WIRE_HEAP_MALLOC];
	if (heap) {
		const struct ledger *ledger = &heap->ledger;
		contribute(&totals->live_bytes, &own->live_bytes, ledger->live_bytes);
		contribute(&totals->allocated_bytes, &own->allocated_bytes,
			   ledger->allocated.bytes);
		contribute(&totals->allocations, &own->allocations, ledger->allocated.blocks);
		raise_to(&totals->peak_bytes, ledger->peak_bytes);
		raise_to(&totals->interval_bytes, heap->widest_interval);
	}
	memory_process_note_live(profile->memory, own->live_bytes, named_heap_bytes);
}

static void charge_user(struct heap_profile *profile)
{
	uint64_t bytes = profile->ring.size + stacks_memory_bytes(&profile->stacks) +
			 threads_memory_bytes(&profile->threads);
	VEC_EACH(heap, &profile->heaps)
		bytes += ledger_memory_bytes(&(*heap)->ledger);
	int64_t growth = (int64_t)(bytes - profile->charged_bytes);
	profile->charged_bytes = bytes;
	struct user *user = profile->user;
	if (!growth || user_charge(user, growth) || growth < 0 || user->trusted ||
	    profile->in_started_tree)
		return;
	heap_profile_force_end(profile, HEAP_END_GUARDRAIL,
			       error_create("user %u has reached the limit of %s of cairn's memory",
					    user->uid, format_size(user->memory_limit).text));
}

// For an exec that no hello follows. The address space also goes a moment before an exit, but then
// the process has no executable either.
static void check_for_exec(struct heap_profile *profile)
{
	if (heap_profile_has_address_space(profile))
		return;
	CLEANUP(drop_free) char *path = proc_read_link(profile->program.pid, "exe");
	if (!path || heap_profile_has_exited(profile))
		return;
	records_drain(profile, profile->ring.size);
	if (!profile->announced_exec)
		records_expect_program(profile, profile->own_pid, OBSTACLE_NONE, path);
	heap_profile_force_end(profile, HEAP_END_EXEC, NULL);
}

static void sweep(struct heap_profile *profile)
{
	VEC_EACH(heap, &profile->heaps)
		ledger_sweep(&(*heap)->ledger);
	stacks_sweep(&profile->stacks, &profile->ring);
	threads_sweep(&profile->threads);
	charge_user(profile);
}

static void do_periodic_work(struct heap_profile *profile, uint64_t now_ns)
{
	profile->next_check_ns = now_ns + CHECK_PERIOD_NS;
	ring_beat(&profile->ring);
	if (atomic_load(&profile->abandoned))
		heap_profile_force_end(profile, HEAP_END_STOPPED, NULL);
	check_for_exec(profile);
	pressure_adjust(profile, now_ns);
	if (memory_process_wants_allocator(profile->memory))
		atomic_fetch_or(&profile->ring.control->requests, WIRE_REQUEST_ALLOCATOR);
	if (now_ns >= profile->next_sweep_ns) {
		profile->next_sweep_ns = now_ns + SWEEP_PERIOD_NS;
		sweep(profile);
	}
}

enum activity heap_profile_run(struct heap_profile *profile, uint64_t budget_bytes, uint64_t now_ns)
{
	enum activity activity = ACTIVITY_NONE;
	// A stream has to wait for a slow sink, and the ring passes that pressure on to the client.
	if (!profile->streams || !dump_writer_is_behind(profile->session->writer))
		activity = records_take_turn(profile, budget_bytes);
	if (activity != ACTIVITY_NONE) {
		heap_profile_publish(profile);
		charge_user(profile);
	}
	if (snapshots_watch(profile))
		activity = MAX(activity, ACTIVITY_GROWING);
	if (now_ns >= profile->next_check_ns)
		do_periodic_work(profile, now_ns);
	pressure_check_client(profile);
	return activity;
}

static void leave_service(struct heap_profile *profile, enum heap_end end)
{
	struct heap_session *session = profile->session;
	struct heap_service *service = session->service;
	LOCK_SCOPE(&service->lock);
	uint64_t pid = (uint64_t)profile->program.pid;
	if (map_get_pointer(&service->profiles, pid) == profile)
		map_remove(&service->profiles, pid);
	if (end >= HEAP_END_OVERRAN)
		process_set_add(&session->targets.settled, profile->program.pid,
				profile->start_ticks);
}

// After this the session and the user may be freed.
static void release_owners(struct heap_session *session, struct user *user)
{
	struct heap_service *service = session->service;
	LOCK_SCOPE(&service->lock);
	user->processes--;
	if (--session->profile_count == 0)
		pthread_cond_broadcast(&service->profile_ended);
}

static void destroy_profile(struct heap_profile *profile)
{
	memory_process_release(profile->memory);
	VEC_EACH(heap, &profile->heaps) {
		ledger_deinit(&(*heap)->ledger);
		VEC_FREE(&(*heap)->levels);
		free(*heap);
	}
	VEC_FREE(&profile->heaps);
	VEC_FREE(&profile->streamed);
	stacks_deinit(&profile->stacks);
	threads_deinit(&profile->threads);
	buf_deinit(&profile->cmdline);
	ring_reader_deinit(&profile->ring);
	close(profile->pidfd);
	user_charge(profile->user, -(int64_t)profile->charged_bytes);
	free(profile);
}

// Only the end shows whether a program's own malloc() did more than pass calls on. Whoever started
// a tree has looked at its first program already.
static void explain_bypassed_malloc(struct heap_profile *profile)
{
	const struct heap *heap = profile->heap_by_id[WIRE_HEAP_MALLOC];
	if (profile->malloc_bypassed && heap && !heap->ledger.samples &&
	    !(profile->in_started_tree && profile->program.id == 1))
		follower_note_own_malloc(&profile->session->follower, profile->program.pid,
					 profile->program.name);
}

// What the ring held may change the story: records were lost, or an exec came before the exit.
static enum heap_end true_end(const struct heap_profile *profile, enum heap_end end)
{
	if (profile->forced_end >= HEAP_END_OVERRAN)
		return profile->forced_end;
	bool gone = end == HEAP_END_EXIT || !heap_profile_has_address_space(profile);
	return profile->announced_exec && gone ? HEAP_END_EXEC : end;
}

void heap_profile_end(struct heap_profile *profile, enum heap_end end)
{
	struct heap_session *session = profile->session;
	struct session_totals *totals = &session->totals;
	pressure_check_client(profile);
	ring_close(&profile->ring);
	records_drain(profile, 2 * profile->ring.size);
	end = true_end(profile, end);
	heap_profile_publish(profile);
	snapshots_take_last(profile, end);
	explain_bypassed_malloc(profile);

	contribute(&totals->live_bytes, &profile->contributed.live_bytes, 0);
	atomic_fetch_add(&totals->lost_records, end >= HEAP_END_OVERRAN);
	atomic_fetch_add(&totals->walks_compared, profile->stacks.walks_compared);
	atomic_fetch_add(&totals->walks_differing, profile->stacks.walks_differing);
	leave_service(profile, end);
	emit(profile, HEAP_EVENT_ENDED, end, profile->problem);
	struct user *user = profile->user;
	destroy_profile(profile);
	release_owners(session, user);
}
