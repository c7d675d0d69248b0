#include "cpu/worker.h"

#include "base/clock.h"
#include "base/thread.h"
#include "cpu/writer.h"
#include "trace/metatrace.h"
#include "trace/notes.h"

#include <malloc.h>

#define DEFAULT_CLEAR_PERIOD_MS 300000
#define IDLE_NS (10 * NS_PER_S)
#define SWEEP_PERIOD_NS (250 * NS_PER_MS)
// Every so many sweeps, the kernel is asked which threads still exist.
#define SWEEPS_PER_CHECK 16

struct cpu_worker {
	struct cpu_worker_setup setup;
	pthread_t thread;

	// The thread's own.
	struct cpu_tasks tasks;
	struct cpu_writer *writer;
	struct cpu_stacks *stacks;	  // NULL while idle.
	VEC(struct perf_counters) totals; // By CPU.
	struct cpu_stats stats;
	uint64_t cpu_time_ns;
	bool saw_twins; // Some thread has two events, which both count its time.
	uint64_t unwritten_losses;
	uint64_t dice;
	uint64_t sweeps, swept_at, cleared_at, sampled_at;

	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t flushed;
	uint64_t flushes_asked, flushes_done;
	struct cpu_stats published;
};

static uint64_t *totals_of(struct cpu_worker *worker, uint32_t cpu)
{
	if (cpu >= worker->totals.count)
		VEC_RESIZE(&worker->totals, cpu + 1);
	return worker->totals.items[cpu].values;
}

static struct cpu_stream *stream_of(struct cpu_thread *thread, const struct cpu_item *item)
{
	VEC_EACH(stream, &thread->streams) {
		if (stream->cpu == item->cpu)
			return stream;
	}
	VEC_PUSH(&thread->streams,
		 (struct cpu_stream){ .cpu = item->cpu, .event_id = item->record.origin.event_id });
	return &VEC_LAST(&thread->streams);
}

// Brings the CPU's running totals up to date. Returns false for the sample of a second event: a
// thread that starts while events are being opened may inherit one and be given another.
static bool count_sample(struct cpu_worker *worker, struct cpu_thread *thread,
			 const struct cpu_item *item)
{
	const struct perf_sample *sample = &item->record.sample;
	const struct perf_counters *read = &sample->counters;
	uint64_t *totals = totals_of(worker, item->cpu);
	if (worker->setup.plan->reach == CPU_REACH_MACHINE) {
		memcpy(totals, read->values, read->count * sizeof(*totals));
		return true;
	}
	struct cpu_stream *stream = stream_of(thread, item);
	if (stream->event_id != item->record.origin.event_id) {
		worker->saw_twins = true;
		return false;
	}
	if (!read->count)
		totals[0] += sample->period ?: worker->setup.plan->fixed_period;
	for (size_t i = 0; i < read->count; i++) {
		if (read->values[i] >= stream->counts[i])
			totals[i] += read->values[i] - stream->counts[i];
		stream->counts[i] = read->values[i];
	}
	return true;
}

// How many samples the next one is to stand for, or 0 to leave it out. The choice is random, since
// every n-th sample could keep step with the program.
static uint32_t thin(struct cpu_worker *worker)
{
	unsigned pressure = sink_pressure(worker->setup.output.sink);
	if (!pressure)
		return 1;
	uint32_t weight = 1u << pressure;
	if (pressure < SINK_FULL && hash_u64(hash_u64(++worker->dice)) % weight == 0)
		return weight;
	if (!worker->stats.thinned++)
		notes_notice(worker->setup.output.notes, TRACE__NOTICE_KIND__THINNED, 0,
			     "CPU samples were thinned out as the file neared its size limit",
			     "raise --max-size, or lower -F");
	return 0;
}

static void resolve_stack(struct cpu_worker *worker, struct cpu_process *process,
			  const struct perf_sample *sample, struct cpu_row *row)
{
	METATRACE_SCOPE(METATRACE_UNWIND_SAMPLE);
	metatrace_count(METATRACE_UNWIND_CURRENT_PID, row->pid);
	if (cpu_sample_has_user_side(sample) && !cpu_process_open(&worker->tasks, process)) {
		row->skipped = TRACE__SKIP_REASON__READ_STAGE;
		return;
	}
	if (!worker->stacks)
		worker->stacks = cpu_stacks_create(worker->setup.plan, worker->setup.output.frames);
	row->stack = cpu_stacks_resolve(worker->stacks, process, sample);
}

static void fill_row(struct cpu_worker *worker, struct cpu_thread *thread,
		     const struct cpu_item *item, struct cpu_row *row)
{
	const struct cpu_plan *plan = worker->setup.plan;
	const struct perf_sample *sample = &item->record.sample;
	if (plan->reach == CPU_REACH_TIMERS) {
		row->weight *= (uint32_t)(sample->period / plan->fixed_period);
	} else {
		row->period = sample->period * row->weight;
		cpu_process_name(&worker->tasks, thread->process);
		cpu_thread_name(&worker->tasks, thread);
	}
	if (item->kind == CPU_ITEM_SKIPPED)
		row->skipped = TRACE__SKIP_REASON__UNWIND_ENQUEUE;
	else if (item->kind == CPU_ITEM_WALKED)
		row->stack =
			(struct cpu_stack){ (const struct frame *const *)sample->user.addresses,
					    sample->user.length, (enum unwind_error)item->value };
	else if (plan->config->callstacks)
		resolve_stack(worker, thread->process, sample, row);
}

static void handle_sample(struct cpu_worker *worker, const struct cpu_item *item)
{
	const struct perf_origin *origin = &item->record.origin;
	struct cpu_thread *thread = cpu_tasks_thread(&worker->tasks, origin->pid, origin->tid);
	if (!cpu_process_in_scope(&worker->tasks, thread->process)) {
		cpu_sieve_reject(worker->setup.sieve, item->value);
		return;
	}
	if (!count_sample(worker, thread, item))
		return;
	struct cpu_row row = { .time = origin->time,
			       .cpu = item->cpu,
			       .pid = origin->pid,
			       .tid = origin->tid,
			       .misc = item->record.misc,
			       .counts = totals_of(worker, item->cpu),
			       .weight = thin(worker) };
	if (!row.weight)
		return;
	fill_row(worker, thread, item, &row);
	cpu_writer_row(worker->writer, &row);
	worker->sampled_at = origin->time;
	worker->stats.skipped += row.skipped != 0;
	worker->stats.samples += !row.skipped;
	worker->stats.complete_stacks += row.stack.error == UNWIND_COMPLETE;
}

static void handle_counters(struct cpu_worker *worker, struct cpu_item *item)
{
	if (!thin(worker))
		return;
	cpu_writer_row(worker->writer,
		       &(struct cpu_row){ .time = item->record.origin.time,
					  .cpu = item->cpu,
					  .counts = item->record.sample.counters.values });
	worker->stats.samples++;
}

static void handle_loss(struct cpu_worker *worker, uint32_t cpu, uint64_t count)
{
	worker->stats.lost += count;
	worker->tasks.lost_at = worker->tasks.now;
	if (sink_pressure(worker->setup.output.sink) == SINK_FULL)
		worker->unwritten_losses += count;
	else
		cpu_writer_loss(worker->writer, cpu, count);
}

static void write_usage(struct cpu_worker *worker)
{
	uint64_t cpu_time_ns = worker->saw_twins ? 0 : worker->cpu_time_ns;
	cpu_writer_usage(worker->writer, cpu_time_ns, worker->stats.thinned);
}

static void release_caches(struct cpu_worker *worker)
{
	METATRACE_SCOPE(METATRACE_UNWIND_CACHE_CLEAR);
	cpu_stacks_destroy(take_ptr(&worker->stacks));
	cpu_writer_release_stacks(worker->writer);
	malloc_trim(0);
	worker->cleared_at = worker->tasks.now;
}

static void keep_house(struct cpu_worker *worker)
{
	uint64_t now = worker->tasks.now;
	if (now - worker->swept_at >= SWEEP_PERIOD_NS) {
		worker->swept_at = now;
		cpu_tasks_sweep(&worker->tasks, ++worker->sweeps % SWEEPS_PER_CHECK == 0);
	}
	uint64_t period_ms = worker->setup.plan->config->clear_period_ms ?: DEFAULT_CLEAR_PERIOD_MS;
	if (now - worker->cleared_at >= period_ms * NS_PER_MS ||
	    (worker->sampled_at > worker->cleared_at && now - worker->sampled_at >= IDLE_NS))
		release_caches(worker);
}

static void adopt(struct cpu_worker *worker, struct cpu_item *item)
{
	struct cpu_process *process = cpu_tasks_process(&worker->tasks, item->record.origin.pid);
	process->was_added = true;
	if (!process->space)
		process->space = take_ptr(&item->space);
	if (item->space)
		space_destroy(item->space);
}

static void open_early(struct cpu_worker *worker, pid_t pid)
{
	struct cpu_process *process = cpu_tasks_process(&worker->tasks, pid);
	if (worker->setup.plan->user_frames != CPU_UNWIND_SKIP &&
	    cpu_process_in_scope(&worker->tasks, process))
		cpu_process_open(&worker->tasks, process);
}

static void publish(struct cpu_worker *worker, uint64_t flush)
{
	LOCK_SCOPE(&worker->lock);
	worker->published = worker->stats;
	if (flush) {
		worker->flushes_done = flush;
		pthread_cond_broadcast(&worker->flushed);
	}
}

static void handle_order(struct cpu_worker *worker, struct cpu_item *item)
{
	switch (item->kind) {
	case CPU_ITEM_ADOPT:
		adopt(worker, item);
		break;
	case CPU_ITEM_OPEN:
		open_early(worker, item->record.origin.pid);
		break;
	case CPU_ITEM_TICK:
		if (item->value <= worker->cpu_time_ns)
			break;
		worker->cpu_time_ns = item->value;
		if (!sink_pressure(worker->setup.output.sink))
			write_usage(worker);
		break;
	case CPU_ITEM_FLUSH:
		cpu_writer_flush(worker->writer);
		publish(worker, item->value);
		break;
	case CPU_ITEM_CLEAR:
		cpu_writer_clear_incremental_state(worker->writer);
		break;
	case CPU_ITEM_GUARDRAIL:
		cpu_writer_guardrail(worker->writer);
		break;
	default:
		break;
	}
}

static void handle(struct cpu_worker *worker, struct cpu_item *item)
{
	worker->tasks.now = MAX(worker->tasks.now, item->record.origin.time);
	if (item->kind >= CPU_ITEM_ADOPT)
		handle_order(worker, item);
	else if (item->kind == CPU_ITEM_COUNTERS)
		handle_counters(worker, item);
	else if (item->record.type == PERF_RECORD_SAMPLE)
		handle_sample(worker, item);
	else if (item->record.type == PERF_RECORD_LOST)
		handle_loss(worker, item->cpu, item->record.lost);
	else
		cpu_tasks_apply(&worker->tasks, &item->record);
}

// Returns false after CPU_ITEM_STOP.
static bool handle_batch(struct cpu_worker *worker, struct cpu_batch batch)
{
	METATRACE_SCOPE(METATRACE_UNWIND_TICK);
	metatrace_count(METATRACE_UNWIND_QUEUE_SIZE, (int64_t)batch.samples_waiting);
	if (batch.dropped)
		handle_loss(worker, 0, batch.dropped);
	bool goes_on = true;
	for (struct cpu_item *item = batch.items, *next; item; item = next) {
		next = item->next;
		goes_on &= item->kind != CPU_ITEM_STOP;
		handle(worker, item);
		free(item);
	}
	if (goes_on)
		keep_house(worker);
	publish(worker, 0);
	return goes_on;
}

static void *run(void *data)
{
	struct cpu_worker *worker = data;
	const struct cpu_worker_setup *setup = &worker->setup;
	cpu_tasks_init(&worker->tasks, setup->plan, setup->output.notes);
	worker->tasks.now = worker->cleared_at;
	worker->writer = cpu_writer_create(setup->plan, setup->output);
	while (handle_batch(worker, cpu_queue_pop(setup->queue)))
		;
	if (worker->unwritten_losses)
		cpu_writer_loss(worker->writer, 0, worker->unwritten_losses);
	write_usage(worker);
	cpu_writer_destroy(worker->writer);
	cpu_stacks_destroy(worker->stacks);
	publish(worker, UINT64_MAX);
	cpu_tasks_deinit(&worker->tasks);
	VEC_FREE(&worker->totals);
	setup->on_stopped(setup->context);
	return NULL;
}

static void destroy(struct cpu_worker *worker)
{
	pthread_cond_destroy(&worker->flushed);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}

struct error *cpu_worker_start(const struct cpu_worker_setup *setup, struct cpu_worker **ret)
{
	struct cpu_worker *worker = NEW(struct cpu_worker);
	worker->setup = *setup;
	worker->stats.kernel_excluded = setup->plan->kernel_excluded;
	worker->published = worker->stats;
	worker->cleared_at = clock_ns(setup->plan->clock);
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->flushed, NULL);
	struct error *err = thread_start(&worker->thread, "cairn-cpu", run, worker);
	if (err)
		destroy(worker);
	else
		*ret = worker;
	return err;
}

struct cpu_stats cpu_worker_stats(struct cpu_worker *worker)
{
	LOCK_SCOPE(&worker->lock);
	return worker->published;
}

bool cpu_worker_flush(struct cpu_worker *worker, uint64_t timeout_ns)
{
	LOCK_SCOPE(&worker->lock);
	uint64_t flush = ++worker->flushes_asked;
	cpu_queue_push(worker->setup.queue, cpu_item_create(CPU_ITEM_FLUSH, flush));
	while (worker->flushes_done < flush &&
	       cond_wait_ns(&worker->flushed, &worker->lock, timeout_ns))
		;
	return worker->flushes_done >= flush;
}

struct cpu_stats cpu_worker_finish(struct cpu_worker *worker)
{
	pthread_join(worker->thread, NULL);
	struct cpu_stats stats = worker->stats;
	destroy(worker);
	return stats;
}
