// The reader, on rings that the test fills in the kernel's place.
#include "cpu/reader.h"
#include "unit/perf_records.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

// No real process has these, so they are never the test's own.
#define PID 5000001
#define OTHER_PID 5000002
#define FUTURE (UINT64_C(1) << 62)

struct fixture {
	struct cpu_config config;
	struct cpu_plan plan;
	perf_rings rings;
	struct cpu_queue *queue;
	struct cpu_sieve sieve;
	struct cpu_reader *reader;
	VEC(struct cpu_item) seen;
};

static struct fixture *start(uint32_t read_period_ms)
{
	struct fixture *fixture = NEW(struct fixture);
	fixture->config.read_period_ms = read_period_ms;
	fixture->plan = (struct cpu_plan){ .config = &fixture->config,
					   .clock = CLOCK_MONOTONIC_RAW,
					   .layout.sample_type = PERF_SAMPLE_ALWAYS };
	for (uint32_t cpu = 0; cpu < 2; cpu++)
		VEC_PUSH(&fixture->rings, ring_of(4096, cpu));
	fixture->queue = cpu_queue_create(GIB);
	assert_null(cpu_reader_start(&fixture->plan, &fixture->rings, fixture->queue,
				     &fixture->sieve, &fixture->reader));
	return fixture;
}

static void finish(struct fixture *fixture)
{
	cpu_reader_stop(fixture->reader);
	cpu_queue_destroy(fixture->queue);
	VEC_EACH(ring, &fixture->rings)
		ring_free(ring);
	VEC_FREE(&fixture->rings);
	VEC_FREE(&fixture->seen);
	free(fixture);
}

static void add(struct fixture *fixture, size_t cpu, struct built record)
{
	assert_true(ring_add(&fixture->rings.items[cpu], record));
}

// Waits for a batch, and returns whether a STOP was in it.
static bool take_batch(struct fixture *fixture)
{
	bool stopped = false;
	for (struct cpu_item *item = cpu_queue_pop(fixture->queue).items, *next; item;
	     item = next) {
		next = item->next;
		stopped |= item->kind == CPU_ITEM_STOP;
		if (item->kind != CPU_ITEM_STOP)
			VEC_PUSH(&fixture->seen, *item);
		free(item);
	}
	return stopped;
}

static size_t take_all(struct fixture *fixture)
{
	fixture->seen.count = 0;
	cpu_queue_push(fixture->queue, cpu_item_create(CPU_ITEM_STOP, 0));
	while (!take_batch(fixture))
		;
	return fixture->seen.count;
}

static size_t pass(struct fixture *fixture)
{
	cpu_reader_drain(fixture->reader);
	return take_all(fixture);
}

static void test_records_are_merged_by_time_and_young_ones_wait_a_pass(void **state)
{
	(void)state;
	struct fixture *fixture = start(UINT32_MAX);
	add(fixture, 0, bare_sample(PID, 2));
	add(fixture, 0, bare_sample(PID, FUTURE));
	add(fixture, 1, comm_record(PID, 1, "first"));
	add(fixture, 1, bare_sample(PID, 3));
	assert_int_equal(pass(fixture), 3);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(fixture->seen.items[i].record.origin.time, i + 1);
	assert_int_equal(fixture->seen.items[2].cpu, 1);

	add(fixture, 1, bare_sample(PID, 4));
	assert_int_equal(pass(fixture), 2);
	assert_int_equal(fixture->seen.items[1].record.origin.time, FUTURE);

	add(fixture, 0, bare_sample(PID, FUTURE));
	cpu_reader_stop(take_ptr(&fixture->reader));
	assert_int_equal(take_all(fixture), 1);
	finish(fixture);
}

static void test_foreign_and_own_samples_are_dropped_but_losses_never(void **state)
{
	(void)state;
	struct fixture *fixture = start(UINT32_MAX);
	add(fixture, 0, bare_sample(0, 1));
	add(fixture, 0, bare_sample(getpid(), 2));
	struct built loss = record_of(PERF_RECORD_LOST);
	put(&loss, 77);
	put(&loss, 12);
	put_origin(&loss, 0, 3);
	add(fixture, 1, loss);
	assert_int_equal(pass(fixture), 1);
	assert_int_equal(fixture->seen.items[0].record.lost, 12);

	cpu_reader_settle_losses(fixture->reader, 0, 0);
	cpu_reader_settle_losses(fixture->reader, 1, 17);
	assert_int_equal(pass(fixture), 1);
	assert_int_equal(fixture->seen.items[0].record.lost, 5);
	finish(fixture);
}

static void test_rejected_process_is_sieved_out_until_it_changes(void **state)
{
	(void)state;
	struct fixture *fixture = start(UINT32_MAX);
	add(fixture, 0, bare_sample(PID, 1));
	assert_int_equal(pass(fixture), 1);
	uint64_t stamp = fixture->seen.items[0].value;
	cpu_sieve_reject(&fixture->sieve, stamp);
	add(fixture, 0, bare_sample(PID, 2));
	add(fixture, 0, bare_sample(OTHER_PID, 3));
	assert_int_equal(pass(fixture), 1);
	assert_int_equal(fixture->seen.items[0].record.origin.pid, OTHER_PID);

	add(fixture, 1, comm_record(PID, 4, "new"));
	assert_int_equal(pass(fixture), 1);
	cpu_sieve_reject(&fixture->sieve, stamp); // A verdict on the old program, come late.
	add(fixture, 0, bare_sample(PID, 5));
	assert_int_equal(pass(fixture), 1);
	finish(fixture);
}

static void test_tick_alone_empties_a_ring_that_keeps_filling(void **state)
{
	(void)state;
	struct fixture *fixture = start(1);
	for (uint64_t time = 0; time < 3000; time++) {
		while (!ring_add(&fixture->rings.items[0], bare_sample(PID, time)))
			take_batch(fixture);
	}
	while (fixture->seen.count < 3000)
		take_batch(fixture);
	for (size_t i = 0; i < 3000; i++)
		assert_int_equal(fixture->seen.items[i].record.origin.time, i);
	finish(fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_records_are_merged_by_time_and_young_ones_wait_a_pass),
		cmocka_unit_test(test_foreign_and_own_samples_are_dropped_but_losses_never),
		cmocka_unit_test(test_rejected_process_is_sieved_out_until_it_changes),
		cmocka_unit_test(test_tick_alone_empties_a_ring_that_keeps_filling),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
