#include "cpu/source.h"

#include "base/clock.h"
#include "base/loop.h"
#include "base/proc.h"
#include "base/units.h"
#include "cpu/events.h"
#include "cpu/open.h"
#include "cpu/opener.h"
#include "cpu/probe.h"
#include "cpu/reader.h"
#include "cpu/scope.h"
#include "cpu/search.h"
#include "cpu/timer_feed.h"
#include "cpu/worker.h"
#include "trace/notes.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_QUEUE_BYTES (256 * MIB)
#define TICK_MS 1000
// Reading an event interrupts its CPU, so with more than this they are read only at the end.
#define MAX_EVENTS_READ_EACH_TICK 512

struct cpu_source {
	struct cpu_config config;
	struct loop *loop;
	struct cpu_output output;
	struct cpu_callbacks callbacks;
	struct cpu_queue *queue;
	struct cpu_sieve sieve;
	struct cpu_plan plan;
	struct cpu_events *events; // NULL with timers.
	struct cpu_reader *reader; // NULL unless there are samples to read.
	struct cpu_worker *worker; // NULL until the source has started.
	struct cpu_search *search;
	struct loop_timer tick_timer, poll_timer, search_timer;
	bool is_stopping;
	bool told_of_failure;
};

struct error *cpu_source_create(const struct cpu_config *config, struct loop *loop,
				struct cpu_output output, struct cpu_callbacks callbacks,
				struct cpu_source **ret)
{
	struct error *err = cpu_config_check(config);
	if (err)
		return err;
	struct cpu_source *source = NEW(struct cpu_source);
	cpu_config_copy(&source->config, config);
	source->loop = loop;
	source->output = output;
	source->callbacks = callbacks;
	source->queue = cpu_queue_create(config->max_queue_bytes ?: DEFAULT_QUEUE_BYTES);
	*ret = source;
	return NULL;
}

static void order(struct cpu_source *source, enum cpu_item_kind kind, pid_t pid,
		  struct space *space)
{
	struct cpu_item *item = cpu_item_create(kind, 0);
	item->record.origin.pid = pid;
	item->space = space;
	cpu_queue_push(source->queue, item);
}

// Whether the time that the events count is the time that the samples should add up to.
static bool knows_cpu_time(const struct cpu_source *source)
{
	return source->events && source->plan.reach == CPU_REACH_TASKS &&
	       cpu_scope_is_open(&source->config.scope) &&
	       (source->config.follow_children || source->plan.attrs[0].inherit_thread);
}

static void push_tick(struct cpu_source *source, uint64_t cpu_time_ns)
{
	struct cpu_item *tick = cpu_item_create(CPU_ITEM_TICK, cpu_time_ns);
	// The worker takes its time from the items, so earlier records must go first.
	tick->record.origin.time = clock_ns(source->plan.clock);
	if (source->reader)
		cpu_reader_drain(source->reader);
	cpu_queue_push(source->queue, tick);
}

static void poll_counters(void *data)
{
	struct cpu_source *source = data;
	const perf_rings *rings = cpu_events_rings(source->events);
	for (size_t i = 0; i < rings->count; i++) {
		struct cpu_item *item = cpu_item_create(CPU_ITEM_COUNTERS, 0);
		item->cpu = rings->items[i].cpu;
		item->record.sample.counters = cpu_events_read(source->events, i);
		item->record.origin.time = clock_ns(source->plan.clock);
		if (item->record.sample.counters.count)
			cpu_queue_push(source->queue, item);
		else
			free(item);
	}
}

// Returns the CPU time used, or 0.
static uint64_t read_totals(struct cpu_source *source, bool settle_losses)
{
	uint64_t cpu_time_ns = 0;
	for (size_t i = 0; i < cpu_events_rings(source->events)->count; i++) {
		struct perf_counters totals = cpu_events_read(source->events, i);
		cpu_time_ns += totals.time_running_ns;
		if (settle_losses)
			cpu_reader_settle_losses(source->reader, i, totals.lost);
	}
	return knows_cpu_time(source) ? cpu_time_ns : 0;
}

// The first two stages of a stop: no new samples, and none left in the rings.
static void stop_sampling(struct cpu_source *source)
{
	loop_timer_stop(source->loop, &source->tick_timer);
	loop_timer_stop(source->loop, &source->poll_timer);
	loop_timer_stop(source->loop, &source->search_timer);
	cpu_search_destroy(take_ptr(&source->search));
	if (source->reader) {
		cpu_events_disable(source->events);
		cpu_reader_drain(source->reader);
		uint64_t cpu_time_ns = read_totals(source, true);
		cpu_reader_stop(take_ptr(&source->reader));
		push_tick(source, cpu_time_ns);
	} else if (source->events && source->worker) {
		poll_counters(source);
	}
	cpu_events_destroy(take_ptr(&source->events));
}

static void tick(void *data)
{
	struct cpu_source *source = data;
	uint64_t limit = source->config.max_engine_bytes;
	if (limit && proc_anonymous_bytes(0) > limit) {
		stop_sampling(source);
		order(source, CPU_ITEM_GUARDRAIL, 0, NULL);
		if (source->callbacks.guardrail)
			source->callbacks.guardrail(source->callbacks.context);
		return;
	}
	if (source->events && source->plan.reach != CPU_REACH_MACHINE)
		cpu_events_close_ended(source->events);
	bool is_cheap =
		knows_cpu_time(source) &&
		cpu_events_task_count(source->events) * cpu_events_rings(source->events)->count <=
			MAX_EVENTS_READ_EACH_TICK;
	push_tick(source, is_cheap ? read_totals(source, false) : 0);
}

static void tell_stopped(void *data)
{
	struct cpu_source *source = data;
	if (source->callbacks.stopped)
		source->callbacks.stopped(source->callbacks.context);
}

static void post_stopped(void *data)
{
	struct cpu_source *source = data;
	loop_post(source->loop, tell_stopped, source);
}

static void repeat(struct cpu_source *source, struct loop_timer *timer, uint64_t period_ms,
		   loop_callback *callback)
{
	uint64_t period_ns = period_ms * NS_PER_MS;
	loop_timer_start(source->loop, timer, period_ns, period_ns, callback, source);
}

// Makes the plan and the rings, unless that has been done.
static struct error *prepare(struct cpu_source *source, enum cpu_reach reach)
{
	if (source->events)
		return NULL;
	if (source->worker || source->is_stopping)
		return error_create("CPU sampling has stopped");
	struct error *err = cpu_plan_make(&source->config, reach, &source->plan);
	if (err || reach == CPU_REACH_TIMERS)
		return err;
	err = cpu_events_create(&source->plan, &source->events);
	if (err || source->config.poll_period_ms)
		return err;
	// Before any event: opening those of a thousand threads takes longer than a ring lasts.
	return cpu_reader_start(&source->plan, cpu_events_rings(source->events), source->queue,
				&source->sieve, &source->reader);
}

// The worker writes, so it starts only once something can be sampled. Until then a failure leaves
// the source as it was.
static struct error *commit(struct cpu_source *source, struct error *err)
{
	if (source->worker)
		return err;
	const struct cpu_worker_setup setup = { &source->plan,	source->output, source->queue,
						&source->sieve, post_stopped,	source };
	if (!err)
		err = cpu_worker_start(&setup, &source->worker);
	if (err) {
		stop_sampling(source);
		return err;
	}
	repeat(source, &source->tick_timer, MIN(source->config.clear_period_ms ?: TICK_MS, TICK_MS),
	       tick);
	if (source->config.poll_period_ms)
		repeat(source, &source->poll_timer, source->config.poll_period_ms, poll_counters);
	return NULL;
}

struct error *cpu_source_add_child(struct cpu_source *source, pid_t pid)
{
	struct error *err = prepare(source, CPU_REACH_TASKS);
	if (!err)
		err = cpu_events_open(source->events, pid, true);
	// Its root directory and rights are taken now, as it may be gone before the worker gets to
	// it.
	if (!err)
		order(source, CPU_ITEM_ADOPT, pid, cpu_space_create(pid));
	return commit(source, err);
}

static struct error *follow(struct cpu_source *source, pid_t pid)
{
	order(source, CPU_ITEM_ADOPT, pid, NULL);
	struct error *err = cpu_events_open_process(source->events, pid);
	if (!err)
		order(source, CPU_ITEM_OPEN, pid, NULL);
	return err;
}

// A process that is merely found is left out quietly if it has gone. Other failures are told once.
static void tell_failure(struct cpu_source *source, pid_t pid, struct error *err)
{
	if (!err || err->errnum == ESRCH || source->told_of_failure) {
		error_destroy(err);
		return;
	}
	source->told_of_failure = true;
	notes_notice(source->output.notes, TRACE__NOTICE_KIND__NOT_FOLLOWED, pid, err->message,
		     err->hint);
	error_warn(err);
}

static void follow_descendants(struct cpu_source *source, pid_t ancestor)
{
	CLEANUP(drop_vec) pid_list pids = { 0 };
	VEC_PUSH(&pids, ancestor);
	proc_add_descendants(&pids);
	VEC_EACH(pid, &pids) {
		if (*pid != ancestor && *pid != getpid())
			tell_failure(source, *pid, follow(source, *pid));
	}
}

struct error *cpu_source_add_process(struct cpu_source *source, pid_t pid)
{
	struct error *err = prepare(source, CPU_REACH_TASKS);
	if (!err && source->plan.reach == CPU_REACH_MACHINE)
		return NULL;
	err = commit(source, err ?: follow(source, pid));
	if (!err && source->config.follow_children)
		follow_descendants(source, pid);
	return err;
}

static bool follow_found(void *data, pid_t pid)
{
	struct cpu_source *source = data;
	struct error *err = cpu_events_open_process(source->events, pid);
	bool follows = !err;
	const struct cpu_scope_config *scope = &source->config.scope;
	// That other users' processes are out of reach is news only if they were asked for.
	if (err && (err->errnum == EACCES || err->errnum == EPERM) && !scope->target_pids.count &&
	    !scope->target_cmdlines.count && !scope->target_names.count)
		error_destroy(take_ptr(&err));
	tell_failure(source, pid, err);
	return follows;
}

static void search(void *data)
{
	struct cpu_source *source = data;
	cpu_search_run(source->search, follow_found, source);
}

static struct error *start_search(struct cpu_source *source)
{
	struct error *err = cpu_probe_own(&source->config.timebase);
	err = commit(source, err ?: prepare(source, CPU_REACH_FOUND));
	if (err || source->search)
		return err;
	source->search = cpu_search_create(&source->plan);
	search(source);
	repeat(source, &source->search_timer, CPU_SEARCH_PERIOD_MS, search);
	return NULL;
}

struct error *cpu_source_add_scope(struct cpu_source *source)
{
	struct error *err = cpu_probe_all();
	bool must_search = err || (source->events && source->plan.reach != CPU_REACH_MACHINE);
	error_destroy(err);
	if (must_search)
		return start_search(source);
	err = prepare(source, CPU_REACH_MACHINE);
	return commit(source, err ?: cpu_events_open(source->events, PERF_ALL_TASKS, false));
}

struct error *cpu_source_use_timers(struct cpu_source *source)
{
	return commit(source, prepare(source, CPU_REACH_TIMERS));
}

uint64_t cpu_source_timer_period_ns(const struct cpu_source *source)
{
	return cpu_config_period_ns(&source->config);
}

void cpu_source_feed(struct cpu_source *source, const struct cpu_timer_sample *sample)
{
	// Without the kernel's records, the worker would not learn of an exec.
	if (!cpu_scope_admits_command(&source->config.scope, sample->pid, sample->argument0))
		return;
	const struct perf_record record = {
		.type = PERF_RECORD_SAMPLE,
		.misc = PERF_RECORD_MISC_USER,
		.origin = { .pid = sample->pid, .tid = sample->tid, .time = sample->time_ns },
		.sample.period = MAX(sample->periods, 1) * cpu_source_timer_period_ns(source),
		.sample.user = { (const uint64_t *)sample->frames, sample->frame_count },
	};
	struct cpu_item *item = cpu_item_from_record(&record, sample->cpu % CPU_MAX_CPUS);
	item->kind = CPU_ITEM_WALKED;
	item->value = sample->complete ? UNWIND_COMPLETE : UNWIND_NO_INFO;
	cpu_queue_push(source->queue, item);
}

struct cpu_stats cpu_source_stats(const struct cpu_source *source)
{
	return source->worker ? cpu_worker_stats(source->worker) : (struct cpu_stats){ 0 };
}

bool cpu_source_flush(struct cpu_source *source, unsigned timeout_ms)
{
	if (source->reader)
		cpu_reader_drain(source->reader);
	return !source->worker || cpu_worker_flush(source->worker, timeout_ms * NS_PER_MS);
}

void cpu_source_clear_incremental_state(struct cpu_source *source)
{
	if (source->worker)
		order(source, CPU_ITEM_CLEAR, 0, NULL);
}

void cpu_source_stop(struct cpu_source *source)
{
	if (source->is_stopping)
		return;
	source->is_stopping = true;
	stop_sampling(source);
	if (source->worker)
		order(source, CPU_ITEM_STOP, 0, NULL);
	else
		post_stopped(source);
}

void cpu_source_destroy(struct cpu_source *source, struct cpu_stats *stats)
{
	struct cpu_stats last = { 0 };
	if (source) {
		cpu_source_stop(source);
		if (source->worker)
			last = cpu_worker_finish(source->worker);
		loop_cancel_posts(source->loop, source);
		cpu_queue_destroy(source->queue);
		cpu_config_deinit(&source->config);
		free(source);
	}
	if (stats)
		*stats = last;
}
