#include "cpu/reader.h"

#include "base/clock.h"
#include "base/thread.h"
#include "trace/metatrace.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define DEFAULT_READ_PERIOD_MS 100

struct held {
	struct cpu_item *item;
	uint64_t serial; // Keeps the order of records with one time.
};

struct cpu_reader {
	const struct cpu_plan *plan;
	const perf_rings *rings;
	struct cpu_queue *queue;
	struct cpu_sieve *sieve;
	pid_t own_pid;
	pthread_t thread;
	int stop_fd;

	pthread_mutex_t lock; // Held for a pass; guards the rest.
	VEC(struct held) held;
	uint64_t next_serial;
	uint64_t *lost; // For each ring, as announced.
	uint64_t scratch[PERF_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

static void hold(struct cpu_reader *reader, const struct perf_record *record, uint32_t cpu)
{
	VEC_PUSH(&reader->held,
		 (struct held){ cpu_item_from_record(record, cpu), reader->next_serial++ });
}

static void hold_loss(struct cpu_reader *reader, const struct perf_ring *ring, uint64_t count)
{
	const struct perf_record loss = { .type = PERF_RECORD_LOST,
					  .origin.time = clock_ns(reader->plan->clock),
					  .lost = count };
	hold(reader, &loss, ring->cpu);
}

static bool is_of_use(uint32_t type)
{
	return type == PERF_RECORD_SAMPLE || type == PERF_RECORD_MMAP2 ||
	       type == PERF_RECORD_COMM || type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT ||
	       type == PERF_RECORD_LOST;
}

static void take_record(void *context, const struct perf_ring *ring, const void *bytes, size_t size)
{
	struct cpu_reader *reader = context;
	uint32_t type = ((const struct perf_event_header *)bytes)->type;
	struct perf_origin origin;
	if (!is_of_use(type) || !perf_record_origin(bytes, size, &origin))
		return;
	// The idle task, tasks outside this pid namespace and cairn itself are not looked at.
	if (type != PERF_RECORD_LOST && (origin.pid <= 0 || origin.pid == reader->own_pid))
		return;
	struct perf_record record;
	if (!perf_record_parse(&reader->plan->layout, bytes, size, &record)) {
		hold_loss(reader, ring, 1);
		return;
	}
	if (type == PERF_RECORD_LOST)
		reader->lost[ring - reader->rings->items] += record.lost;
	hold(reader, &record, ring->cpu);
}

static int by_time(const void *left, const void *right)
{
	const struct held *a = left, *b = right;
	return COMPARE(a->item->record.origin.time, b->item->record.origin.time)
		       ?: COMPARE(a->serial, b->serial);
}

static bool passes_sieve(struct cpu_sieve *sieve, struct cpu_item *item)
{
	const struct perf_record *record = &item->record;
	if (record->type == PERF_RECORD_COMM)
		cpu_sieve_renew(sieve, record->comm.pid);
	else if (record->type == PERF_RECORD_FORK && record->task.pid == record->task.tid)
		cpu_sieve_renew(sieve, record->task.pid);
	if (record->type != PERF_RECORD_SAMPLE)
		return true;
	// A server may rewrite its arguments without a record, so verdicts last for a second.
	uint32_t epoch = (uint32_t)(record->origin.time / NS_PER_S);
	item->value = cpu_sieve_stamp(sieve, record->origin.pid, epoch);
	return cpu_sieve_passes(sieve, item->value);
}

// What was held over from an earlier pass leaves whatever its time, in case the clock was set back.
static void hand_on(struct cpu_reader *reader, uint64_t before_time, uint64_t before_serial)
{
	VEC_SORT(&reader->held, by_time);
	struct cpu_item *items = NULL, **tail = &items;
	size_t kept = 0;
	VEC_EACH(held, &reader->held) {
		if (held->item->record.origin.time >= before_time &&
		    held->serial >= before_serial) {
			reader->held.items[kept++] = *held;
		} else if (passes_sieve(reader->sieve, held->item)) {
			*tail = held->item;
			tail = &held->item->next;
		} else {
			free(held->item);
		}
	}
	reader->held.count = kept;
	if (items)
		cpu_queue_push(reader->queue, items);
}

void cpu_reader_drain(struct cpu_reader *reader)
{
	METATRACE_SCOPE(METATRACE_READ_TICK);
	LOCK_SCOPE(&reader->lock);
	uint64_t start = clock_ns(reader->plan->clock), first_serial = reader->next_serial;
	VEC_EACH(ring, reader->rings) {
		METATRACE_SCOPE(METATRACE_READ_CPU);
		if (!perf_ring_drain(ring, reader->scratch, take_record, reader))
			hold_loss(reader, ring, 1);
	}
	hand_on(reader, start, first_serial);
}

void cpu_reader_settle_losses(struct cpu_reader *reader, size_t ring_index, uint64_t total_lost)
{
	LOCK_SCOPE(&reader->lock);
	if (total_lost <= reader->lost[ring_index])
		return;
	hold_loss(reader, &reader->rings->items[ring_index], total_lost - reader->lost[ring_index]);
	reader->lost[ring_index] = total_lost;
}

static void *run(void *data)
{
	struct cpu_reader *reader = data;
	thread_run_promptly(); // A small ring fills within milliseconds.
	CLEANUP(drop_vec) VEC(struct pollfd) fds = { 0 };
	VEC_PUSH(&fds, (struct pollfd){ .fd = reader->stop_fd, .events = POLLIN });
	VEC_EACH(ring, reader->rings)
		VEC_PUSH(&fds, (struct pollfd){ .fd = ring->fd, .events = POLLIN });
	uint32_t period_ms = reader->plan->config->read_period_ms ?: DEFAULT_READ_PERIOD_MS;
	const struct timespec period = timespec_from_ns(period_ms * NS_PER_MS);
	for (;;) {
		// If polling fails, as under a lowered limit on descriptors, the tick still works.
		if (ppoll(fds.items, fds.count, &period, NULL) < 0 && errno != EINTR)
			nanosleep(&period, NULL);
		eventfd_t stop;
		if (!eventfd_read(reader->stop_fd, &stop))
			return NULL;
		cpu_reader_drain(reader);
	}
}

static void destroy(struct cpu_reader *reader)
{
	close(reader->stop_fd);
	pthread_mutex_destroy(&reader->lock);
	VEC_FREE(&reader->held);
	free(reader->lost);
	free(reader);
}

struct error *cpu_reader_start(const struct cpu_plan *plan, const perf_rings *rings,
			       struct cpu_queue *queue, struct cpu_sieve *sieve,
			       struct cpu_reader **ret)
{
	int stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (stop_fd < 0)
		return error_from_errno(errno, "cannot start reading CPU samples");
	struct cpu_reader *reader = NEW(struct cpu_reader);
	reader->plan = plan;
	reader->rings = rings;
	reader->queue = queue;
	reader->sieve = sieve;
	reader->own_pid = getpid();
	reader->stop_fd = stop_fd;
	reader->lost = xcalloc(rings->count, sizeof(*reader->lost));
	pthread_mutex_init(&reader->lock, NULL);
	struct error *err = thread_start(&reader->thread, "cairn-cpu-read", run, reader);
	if (err)
		destroy(reader);
	else
		*ret = reader;
	return err;
}

void cpu_reader_stop(struct cpu_reader *reader)
{
	if (!reader)
		return;
	eventfd_write(reader->stop_fd, 1);
	pthread_join(reader->thread, NULL);
	cpu_reader_drain(reader);
	hand_on(reader, 0, UINT64_MAX);
	destroy(reader);
}
