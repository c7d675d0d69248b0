// Decides when each process is read. The counters are cheap and are watched closely, so that the
// last split of a process that is killed is a recent one; a split is taken when they have moved.
#include "base/clock.h"
#include "memory/private.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MIN_GAP_NS (20 * NS_PER_MS)
#define MAX_GAP_NS (250 * NS_PER_MS)
#define GAP_PER_PROCESS_NS (2 * NS_PER_MS)
#define LEDGER_WAIT_NS (50 * NS_PER_MS)
#define MAX_SPLIT_GAP_NS (60 * NS_PER_S)
// Splits take at most one part in this many of a processor.
#define SPLIT_COST_RATIO 50
#define NEVER UINT64_MAX

typedef VEC(struct memory_process *) process_list;

void memory_source_write(struct memory_source *source, const Trace__Packet *packet, bool flush)
{
	LOCK_SCOPE(&source->write_lock);
	if (!source->sequence)
		source->sequence = sequence_open(source->sink);
	packet_write(source->sequence, packet);
	if (flush)
		sequence_flush(source->sequence);
}

static void wake_by_locked(struct memory_source *source, uint64_t time_ns)
{
	if (time_ns < source->wake_ns) {
		source->wake_ns = time_ns;
		pthread_cond_signal(&source->wake);
	}
}

void memory_source_wake_by(struct memory_source *source, uint64_t time_ns)
{
	LOCK_SCOPE(&source->lock);
	wake_by_locked(source, time_ns);
}

static void add_locked(struct memory_source *source, struct memory_process *process)
{
	struct map_entry *entry = map_insert(&source->processes, (uint64_t)process->pid);
	memory_process_unref(entry->pointer);
	entry->pointer = process;
	// Rounded, so that processes started in quick succession share a wake-up.
	process->due_ns = (process->followed_ns / MIN_GAP_NS + 2) * MIN_GAP_NS;
	wake_by_locked(source, process->due_ns);
}

void memory_source_follow(struct memory_source *source, pid_t pid)
{
	if (!source)
		return;
	LOCK_SCOPE(&source->lock);
	if (!map_find(&source->processes, (uint64_t)pid))
		add_locked(source, memory_process_create(source, pid));
}

struct memory_process *memory_process_open(struct memory_source *source, pid_t pid, int mem_fd,
					   bool from_startup)
{
	if (!source)
		return NULL;
	struct memory_process *process = memory_process_create(source, pid);
	process->references++;
	process->facts = (struct client_facts){ .connected = true,
						.from_startup = from_startup,
						.mem_fd = mem_fd };
	LOCK_SCOPE(&source->lock);
	add_locked(source, process);
	return process;
}

static void write_kill(struct memory_source *source, const MemoryKill *kill)
{
	MemoryPacket payload = MEMORY_PACKET__INIT;
	payload.kill = (MemoryKill *)kill;
	Trace__Packet packet = packet_now();
	packet.cairn_memory = &payload;
	memory_source_write(source, &packet, true);
}

// `process` is NULL if it is not followed.
static MemoryKill examine_kill_locked(struct memory_source *source, pid_t pid,
				      const struct memory_process *process)
{
	MemoryKill kill = MEMORY_KILL__INIT;
	PB_SET(&kill, pid, pid);
	PB_SET_NONZERO(&kill, out_of_memory,
		       oom_watch_struck(&source->oom) &&
			       !(process && oom_group_was_spared(&process->group)));
	PB_SET_NONZERO(&kill, limit, process ? process->group.limit : 0);
	struct rusage ended;
	if (getrusage(RUSAGE_CHILDREN, &ended) == 0)
		PB_SET_NONZERO(&kill, most_resident, (uint64_t)ended.ru_maxrss * KIB);
	return kill;
}

void memory_source_note_exit(struct memory_source *source, pid_t pid, int wait_status)
{
	if (!source)
		return;
	bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
	MemoryKill kill = MEMORY_KILL__INIT;
	pthread_mutex_lock(&source->lock);
	struct memory_process *process = map_get_pointer(&source->processes, (uint64_t)pid);
	if (was_killed)
		kill = examine_kill_locked(source, pid, process);
	if (kill.out_of_memory)
		source->oom_blamed = source->oom.kills;
	map_remove(&source->processes, (uint64_t)pid);
	pthread_mutex_unlock(&source->lock);
	memory_process_unref(process);
	if (was_killed)
		write_kill(source, &kill);
}

static bool is_largest_locked(const struct memory_source *source,
			      const struct memory_process *process)
{
	MAP_EACH(entry, &source->processes)
		if (((const struct memory_process *)entry->pointer)->resident > process->resident)
			return false;
	return process->resident != 0;
}

// Only a process's parent learns how it ended. The out-of-memory killer picks the largest, so a
// kill that is not accounted for is put down to the largest process if that vanishes just then.
static void forget(struct memory_source *source, struct memory_process *process)
{
	MemoryKill kill = MEMORY_KILL__INIT;
	pthread_mutex_lock(&source->lock);
	bool is_current = map_get_pointer(&source->processes, (uint64_t)process->pid) == process;
	if (is_current && is_largest_locked(source, process))
		kill = examine_kill_locked(source, process->pid, process);
	bool is_victim = kill.out_of_memory && source->oom_blamed != source->oom.kills;
	if (is_victim)
		source->oom_blamed = source->oom.kills;
	if (is_current)
		map_remove(&source->processes, (uint64_t)process->pid);
	pthread_mutex_unlock(&source->lock);
	if (is_victim)
		write_kill(source, &kill);
	if (is_current)
		memory_process_unref(process);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

// Small changes are written once a second at first, and more seldom as the process ages.
static bool is_worth_writing(uint64_t change, uint64_t size, uint64_t since_ns, uint64_t age_ns,
			     unsigned pressure)
{
	if (pressure >= SINK_FULL || since_ns < (MIN_GAP_NS / 2) << pressure)
		return false;
	uint64_t quiet_gap_ns = MIN(MAX(age_ns / 100, NS_PER_S), MAX_SPLIT_GAP_NS);
	return change > size / 32 || (change && since_ns >= quiet_gap_ns << pressure);
}

// Returns false if the process has no client.
static bool read_live(struct memory_process *process, uint64_t *live)
{
	LOCK_SCOPE(&process->lock);
	*live = process->facts.malloc_live + process->facts.named_heaps_live +
		process->facts.unseen_bytes;
	return process->facts.connected;
}

static void take_split(struct memory_source *source, struct memory_process *process,
		       uint64_t resident)
{
	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	process->owes_split = false;
	process->awaits_ledger = false;
	read_live(process, &process->split_live);
	memory_process_write_split(process);
	process->split_resident = resident;
	process->split_ns = monotonic_ns();
	cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;
	source->next_split_ns = MAX(source->next_split_ns, process->split_ns - NS_PER_S / 4) +
				cost_ns * SPLIT_COST_RATIO;
}

static bool wants_split(struct memory_source *source, struct memory_process *process,
			uint64_t resident, uint64_t now)
{
	uint64_t live;
	if (!read_live(process, &live) || now < source->next_split_ns)
		return false;
	uint64_t change = MAX(distance(resident, process->split_resident),
			      distance(live, process->split_live));
	return is_worth_writing(change, resident, now - process->split_ns,
				now - process->followed_ns, sink_pressure(source->sink));
}

static void note_resident(struct memory_source *source, struct memory_process *process,
			  uint64_t resident)
{
	struct oom_group group = { 0 };
	bool is_first = !process->written_ns;
	if (is_first)
		oom_group_init(&group, process->pid);
	LOCK_SCOPE(&source->lock);
	process->resident = resident;
	if (is_first) {
		oom_group_deinit(&process->group);
		process->group = group;
	}
}

static void visit(struct memory_source *source, struct memory_process *process,
		  uint64_t least_gap_ns, bool is_last)
{
	struct memory_counters counters;
	if (!memory_counters_read(process->pid, &counters)) {
		forget(source, process);
		return;
	}
	uint64_t now = monotonic_ns();
	uint64_t age_ns = now - process->followed_ns;
	uint64_t resident = memory_counters_resident(&counters);
	uint64_t change = distance(resident, memory_counters_resident(&process->written)) +
			  distance(counters.swapped, process->written.swapped);
	note_resident(source, process, resident);
	if (is_last || is_worth_writing(change, resident, now - process->written_ns, age_ns,
					sink_pressure(source->sink))) {
		memory_process_write_counters(process, &counters);
		process->written = counters;
		process->written_ns = now;
	}

	uint64_t gap_ns = change > resident / 32 ? MIN_GAP_NS : MIN(age_ns / 4, MAX_GAP_NS);
	process->due_ns = now + MAX(gap_ns, least_gap_ns);
	if (process->owes_split || is_last) {
		take_split(source, process, resident);
	} else if (wants_split(source, process, resident, now)) {
		// Blocks still in the ring would pass for freed memory. If no word comes from the
		// ledger, there were none.
		process->owes_split = true;
		process->due_ns = now + LEDGER_WAIT_NS;
		process->awaits_ledger = true;
	}
}

// Waits until some processes are due and takes references to them. Returns false when stopping,
// with all processes in the list.
static bool wait_for_due(struct memory_source *source, process_list *due, size_t *followed)
{
	LOCK_SCOPE(&source->lock);
	for (;;) {
		uint64_t now = monotonic_ns();
		source->wake_ns = NEVER;
		MAP_EACH(entry, &source->processes) {
			struct memory_process *process = entry->pointer;
			uint64_t due_ns = process->due_ns;
			source->wake_ns = MIN(source->wake_ns, due_ns);
			if (source->stopping || due_ns <= now + MIN_GAP_NS / 4) {
				process->references++;
				VEC_PUSH(due, process);
			}
		}
		*followed = source->processes.count;
		if (due->count && now - source->oom.checked_ns > NS_PER_S)
			oom_watch_check(&source->oom);
		if (due->count || source->stopping)
			return !source->stopping;
		if (source->wake_ns == NEVER)
			pthread_cond_wait(&source->wake, &source->lock);
		else
			cond_wait_ns(&source->wake, &source->lock, source->wake_ns - now);
	}
}

static void *run(void *data)
{
	struct memory_source *source = data;
	CLEANUP(drop_vec) process_list due = { 0 };
	for (bool goes_on = true; goes_on; due.count = 0) {
		size_t followed;
		goes_on = wait_for_due(source, &due, &followed);
		VEC_EACH(process, &due) {
			visit(source, *process, MAX(followed * GAP_PER_PROCESS_NS, MIN_GAP_NS),
			      !goes_on);
			memory_process_unref(*process);
		}
	}
	return NULL;
}

static void destroy(struct memory_source *source)
{
	MAP_EACH(entry, &source->processes)
		memory_process_unref(entry->pointer);
	map_deinit(&source->processes);
	sequence_close(source->sequence);
	pthread_cond_destroy(&source->wake);
	pthread_mutex_destroy(&source->lock);
	pthread_mutex_destroy(&source->write_lock);
	free(source);
}

struct error *memory_source_start(struct sink *sink, struct memory_source **ret)
{
	struct memory_source *source = NEW(struct memory_source);
	source->sink = sink;
	pthread_mutex_init(&source->lock, NULL);
	pthread_mutex_init(&source->write_lock, NULL);
	pthread_cond_init(&source->wake, NULL);
	oom_watch_init(&source->oom);
	struct error *err = thread_start(&source->thread, "cairn-memory", run, source);
	if (err)
		destroy(source);
	else
		*ret = source;
	return err;
}

void memory_source_stop(struct memory_source *source)
{
	if (!source)
		return;
	pthread_mutex_lock(&source->lock);
	source->stopping = true;
	pthread_cond_signal(&source->wake);
	pthread_mutex_unlock(&source->lock);
	pthread_join(source->thread, NULL);
	destroy(source);
}
