// Perf records: parsing them, taking them from a ring, and queueing them.
#include "cpu/queue.h"
#include "unit/perf_records.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct perf_layout everything = {
	.sample_type = PERF_SAMPLE_ALWAYS | PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ |
		       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
	.read_format =
		PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST_RECORDS,
};

static struct built full_sample(void)
{
	static const uint64_t head[] = {
		1000, // The period.
		2,
		555,
		10,
		1,
		20,
		2, // The counters.
		6,
		PERF_CONTEXT_KERNEL,
		0xf1,
		0xf2,
		PERF_CONTEXT_USER,
		0xa1,
		PERF_CONTEXT_KERNEL,
		PERF_SAMPLE_REGS_ABI_64,
	};
	struct built record = bare_sample(42, 9);
	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		put(&record, head[i]);
	for (uint64_t i = 0; i < 17; i++)
		put(&record, 100 + i);
	put(&record, 800);
	for (uint64_t i = 0; i < 100; i++)
		put(&record, 500 + i);
	put(&record, 16);
	return record;
}

static void check_full_sample(const struct perf_record *record)
{
	const struct perf_sample *sample = &record->sample;
	assert_int_equal(record->origin.pid, 42);
	assert_int_equal(record->origin.time, 9);
	assert_int_equal(record->origin.event_id, 77);
	assert_int_equal(sample->period, 1000);
	assert_int_equal(sample->counters.values[1], 20);
	assert_int_equal(sample->counters.lost, 3);
	assert_int_equal(sample->kernel.length, 2);
	assert_int_equal(sample->kernel.addresses[1], 0xf2);
	assert_int_equal(sample->user.length, 1);
	assert_int_equal(sample->user.addresses[0], 0xa1);
	assert_int_equal(sample->regs.value[X86_RDX], 103);
	assert_int_equal(sample->regs.value[REG_SP], 107);
	assert_int_equal(sample->regs.value[REG_PC], 108);
	assert_int_equal(sample->regs.value[X86_R15], 116);
	assert_int_equal(sample->stack_size, 16);
	assert_memory_equal(sample->stack, ((uint64_t[]){ 500, 501 }), 16);
}

static void test_item_outlives_the_ring_and_keeps_only_the_filled_stack(void **state)
{
	(void)state;
	struct built bytes = full_sample();
	struct perf_record record;
	assert_true(perf_record_parse(&everything, bytes.words, bytes.count * 8, &record));
	check_full_sample(&record);
	struct cpu_item *item = cpu_item_from_record(&record, 3);
	memset(&bytes, 0xff, sizeof(bytes));
	check_full_sample(&item->record);
	assert_int_equal(item->bytes, sizeof(*item) + 3 * sizeof(uint64_t) + 16);
	free(item);
}

static void test_cut_or_overfull_sample_is_refused(void **state)
{
	(void)state;
	struct built bytes = full_sample();
	struct perf_record record;
	for (size_t size = 0; size < bytes.count * 8; size++)
		assert_false(perf_record_parse(&everything, bytes.words, size, &record));
	bytes.words[bytes.count - 1] = 808;
	assert_false(perf_record_parse(&everything, bytes.words, bytes.count * 8, &record));
}

static void test_name_must_end_inside_its_record(void **state)
{
	(void)state;
	struct built bytes = comm_record(5, 0, "1234567");
	struct perf_record record;
	assert_true(perf_record_parse(&everything, bytes.words, bytes.count * 8, &record));
	assert_string_equal(record.comm.name, "1234567");
	((char *)&bytes.words[2])[7] = '8';
	assert_false(perf_record_parse(&everything, bytes.words, bytes.count * 8, &record));
}

static void expect_next_comm(void *context, const struct perf_ring *ring, const void *bytes,
			     size_t size)
{
	(void)ring;
	uint64_t *time = context;
	struct perf_record record;
	assert_true(perf_record_parse(&everything, bytes, size, &record));
	assert_int_equal(record.origin.time, (*time)++);
	assert_string_equal(record.comm.name, "a longer name");
}

static void test_ring_joins_records_that_wrap_and_survives_nonsense(void **state)
{
	(void)state;
	static uint64_t scratch[PERF_MAX_RECORD_BYTES / 8];
	struct perf_ring ring = ring_of(256, 0);
	uint64_t written = 0, read = 0;
	while (written < 100) {
		while (ring_add(&ring, comm_record(1, written, "a longer name")))
			written++;
		assert_true(perf_ring_drain(&ring, scratch, expect_next_comm, &read));
		assert_int_equal(read, written);
	}
	ring_add(&ring, (struct built){ .count = 2 });
	assert_false(perf_ring_drain(&ring, scratch, expect_next_comm, &read));
	assert_int_equal(ring.control->data_tail, ring.control->data_head);
	ring_free(&ring);
}

static void push_samples(struct cpu_queue *queue, size_t count, size_t stack_size)
{
	static const uint8_t stack[8192];
	const struct perf_record record = { .type = PERF_RECORD_SAMPLE,
					    .origin.pid = 7,
					    .sample = { .stack = stack,
							.stack_size = stack_size } };
	while (count--)
		cpu_queue_push(queue, cpu_item_from_record(&record, 0));
}

struct tally {
	size_t kinds[CPU_ITEM_STOP + 1];
	uint64_t dropped;
};

static struct tally empty_out(struct cpu_queue *queue)
{
	struct tally tally = { 0 };
	cpu_queue_push(queue, cpu_item_create(CPU_ITEM_STOP, 0));
	while (!tally.kinds[CPU_ITEM_STOP]) {
		struct cpu_batch batch = cpu_queue_pop(queue);
		tally.dropped += batch.dropped;
		for (struct cpu_item *item = batch.items, *next; item; item = next) {
			next = item->next;
			tally.kinds[item->kind]++;
			free(item);
		}
	}
	return tally;
}

static void test_queue_skips_samples_past_its_bytes_and_recovers(void **state)
{
	(void)state;
	struct cpu_queue *queue = cpu_queue_create(100 * (8192 + sizeof(struct cpu_item)));
	push_samples(queue, 150, 8192);
	struct tally tally = empty_out(queue);
	assert_int_equal(tally.kinds[CPU_ITEM_RECORD], 100);
	assert_int_equal(tally.kinds[CPU_ITEM_SKIPPED], 50);
	push_samples(queue, 50, 8192);
	assert_int_equal(empty_out(queue).kinds[CPU_ITEM_RECORD], 50);
	cpu_queue_destroy(queue);
}

static void test_queue_is_bounded_in_entries_and_accounts_for_all(void **state)
{
	(void)state;
	struct cpu_queue *queue = cpu_queue_create(GIB);
	push_samples(queue, CPU_QUEUE_MAX_SAMPLES + 5, 0);
	assert_int_equal(empty_out(queue).kinds[CPU_ITEM_SKIPPED], 5);
	cpu_queue_destroy(queue);

	size_t reserve = CPU_QUEUE_RESERVE_BYTES / sizeof(struct cpu_item);
	queue = cpu_queue_create(1);
	push_samples(queue, reserve + 1000, 0);
	struct tally tally = empty_out(queue);
	assert_in_range(tally.dropped, 990, 1000);
	assert_int_equal(tally.kinds[CPU_ITEM_SKIPPED] + tally.dropped, reserve + 1000);
	cpu_queue_destroy(queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_item_outlives_the_ring_and_keeps_only_the_filled_stack),
		cmocka_unit_test(test_cut_or_overfull_sample_is_refused),
		cmocka_unit_test(test_name_must_end_inside_its_record),
		cmocka_unit_test(test_ring_joins_records_that_wrap_and_survives_nonsense),
		cmocka_unit_test(test_queue_skips_samples_past_its_bytes_and_recovers),
		cmocka_unit_test(test_queue_is_bounded_in_entries_and_accounts_for_all),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
