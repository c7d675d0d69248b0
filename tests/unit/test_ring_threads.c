#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <sched.h>

#include "unit/ring_pair.h"

enum {
	WRITERS = 6,
	RECORDS = 3000,
	ASK_EVERY = 100,
	YIELD_EVERY = 61
};

// Writers only count their failures, and the reader goes on to the end whatever it finds, so that
// every thread is joined before anything is asserted.
struct run {
	struct test_ring *ring;
	atomic_uint next_writer, finished, failures;
	// The last record that each writer has committed, as others may come to know of it.
	_Atomic uint64_t committed[WRITERS];
};

static void ask(struct run *run, uint64_t question)
{
	const struct ring_writer *writer = &run->ring->writer;
	struct record_miss miss = { .address = question, .ticket = ring_take_ticket(writer) };
	struct record_header header = { .words = sizeof(miss) / 8, .type = RECORD_MISS };
	struct ring_claim claim;
	uint64_t answer = 0;
	if (ring_claim(writer, header.words, &claim)) {
		ring_put_words(&claim, (const char *)&miss + sizeof(header), header.words - 1U);
		ring_commit(&claim, ring_pack_header(header));
		ring_await(writer, miss.ticket, &answer);
	}
	run->failures += answer != ~question;
}

// A record holds its writer, its number, and how far the next writer was known to have got.
static void *write_records(void *argument)
{
	struct run *run = argument;
	uint64_t self = run->next_writer++;
	for (uint64_t number = 1; number <= RECORDS; number++) {
		uint64_t value = self << 40 | number << 20 | run->committed[(self + 1) % WRITERS];
		uint16_t frames = number % 23;
		struct ring_claim claim;
		if (!ring_claim(&run->ring->writer, TEST_RECORD_WORDS + frames, &claim)) {
			run->failures++;
			break;
		}
		if (number % YIELD_EVERY == 0)
			sched_yield();
		test_ring_finish(&claim, value, frames);
		run->committed[self] = number;
		if (number % ASK_EVERY == 0)
			ask(run, value);
	}
	run->finished++;
	doorbell_ring(run->ring->bell.page);
	return NULL;
}

static void take_record(struct run *run, uint64_t read[WRITERS])
{
	const union record *record = &run->ring->record;
	if (record->header.type == RECORD_MISS) {
		ring_answer(&run->ring->reader, record->miss.ticket, ~record->miss.address);
		return;
	}
	uint64_t value = record->alloc.address, writer = (value >> 40) % WRITERS;
	run->failures += !test_record_is_intact(record) ||
			 (value >> 20 & 0xfffff) != ++read[writer] ||
			 (value & 0xfffff) > read[(writer + 1) % WRITERS];
}

static void read_records(struct run *run, uint64_t read[WRITERS])
{
	struct test_ring *ring = run->ring;
	for (bool last = false; !last;) {
		uint32_t seen = doorbell_peek(&ring->bell);
		last = run->finished == WRITERS;
		enum ring_status status;
		while ((status = ring_read(&ring->reader, &ring->record)) == RING_RECORD)
			take_record(run, read);
		if (status == RING_CORRUPT) {
			run->failures++;
			ring_close(&ring->reader);
			return;
		}
		ring_beat(&ring->reader);
		if (!last)
			doorbell_wait(&ring->bell, seen, 10);
	}
}

static void check_ring_of(uint64_t size)
{
	struct run run = {
		.ring = test_ring_create((struct wire_config){
			.ring_bytes = size, .options = WIRE_BLOCK, .patience_ms = 600000 })
	};
	pthread_t threads[WRITERS];
	uint64_t read[WRITERS] = { 0 };
	for (int i = 0; i < WRITERS; i++) {
		if (pthread_create(&threads[i], NULL, write_records, &run))
			abort();
	}
	read_records(&run, read);
	for (int i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	test_ring_destroy(run.ring);

	assert_int_equal(run.failures, 0);
	for (int i = 0; i < WRITERS; i++)
		assert_int_equal(read[i], RECORDS);
}

static void test_every_record_comes_whole_and_after_those_it_knew_of(void **state)
{
	(void)state;
	check_ring_of(RING_MIN_BYTES);
	check_ring_of(256 * KIB);
}

static void *write_until_closed(void *ring)
{
	while (test_ring_write(ring, 1, 2))
		continue;
	return NULL;
}

static void test_closing_frees_a_blocked_writer(void **state)
{
	(void)state;
	struct test_ring *ring = test_ring_create(
		(struct wire_config){ .options = WIRE_BLOCK, .patience_ms = 600000 });
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, write_until_closed, ring), 0);
	while (!ring->reader.control->room_wanted)
		doorbell_wait(&ring->bell, doorbell_peek(&ring->bell), 1);
	ring_close(&ring->reader);
	pthread_join(thread, NULL);
	assert_int_equal(ring->reader.control->error, CLIENT_OK);
	test_ring_destroy(ring);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_record_comes_whole_and_after_those_it_knew_of),
		cmocka_unit_test(test_closing_frees_a_blocked_writer),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
