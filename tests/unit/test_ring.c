#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "unit/ring_pair.h"

static int set_up(void **state)
{
	*state = test_ring_create((struct wire_config){ .ring_bytes = RING_MIN_BYTES });
	return 0;
}

static int tear_down(void **state)
{
	test_ring_destroy(*state);
	return 0;
}

static void expect_record(struct test_ring *ring, uint64_t value)
{
	assert_int_equal(ring_read(&ring->reader, &ring->record), RING_RECORD);
	assert_int_equal(ring->record.alloc.address, value);
	assert_true(test_record_is_intact(&ring->record));
}

static void expect_empty(struct test_ring *ring)
{
	assert_int_equal(ring_read(&ring->reader, &ring->record), RING_EMPTY);
}

static void run_laps(struct test_ring *ring)
{
	for (uint64_t value = 1000; value < 3000; value++) {
		assert_true(test_ring_write(ring, value, value % 37));
		expect_record(ring, value);
		expect_empty(ring);
	}
}

// What a writer has done if it stops just after its compare-and-swap.
static struct ring_claim claim_silently(struct test_ring *ring, uint64_t words)
{
	uint64_t first = atomic_fetch_add(&ring->reader.control->head, words * 8) / 8;
	return (struct ring_claim){ ring->writer.words, ring->writer.word_mask, first, first + 1 };
}

static void resume(struct ring_claim *claim, uint64_t value, uint16_t frames)
{
	claim->words[claim->first & claim->word_mask] =
		ring_pack_header((struct record_header){ .words = TEST_RECORD_WORDS + frames });
	test_ring_finish(claim, value, frames);
}

static void test_records_survive_wrapping(void **state)
{
	run_laps(*state);
}

static void test_sizes_are_rounded_and_capped(void **state)
{
	(void)state;
	static const uint64_t cases[][2] = { { 0, 8192 }, { 20000, 16384 }, { GIB, 256 * MIB } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct test_ring *ring =
			test_ring_create((struct wire_config){ .ring_bytes = cases[i][0] });
		assert_int_equal(ring->reader.size, cases[i][1]);
		test_ring_destroy(ring);
	}
}

static void test_parked_writer_stalls_nobody_and_comes_before_its_next_record(void **state)
{
	struct test_ring *ring = *state;
	struct ring_claim parked = { 0 };
	assert_true(ring_claim(&ring->writer, TEST_RECORD_WORDS + 9, &parked));
	run_laps(ring);
	test_ring_finish(&parked, 1, 9);
	assert_true(test_ring_write(ring, 2, 0));
	expect_record(ring, 1);
	expect_record(ring, 2);
	run_laps(ring);
}

static void test_writers_parked_before_their_headers_resume_in_any_order(void **state)
{
	struct test_ring *ring = *state;
	struct ring_claim parked[3];
	for (uint16_t i = 0; i < 3; i++)
		parked[i] = claim_silently(ring, TEST_RECORD_WORDS + i);
	static const uint16_t order[] = { 1, 2, 0 };
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		run_laps(ring);
		resume(&parked[order[i]], order[i], order[i]);
		expect_record(ring, order[i]);
	}
	assert_int_equal(ring->reader.hole_count, 0);
}

// Does what a waiting writer and the engine do between them.
static struct ring_claim claim_in_turns(struct test_ring *ring, uint16_t frames)
{
	struct ring_claim claim;
	while (!ring_try_claim(&ring->writer, TEST_RECORD_WORDS + frames, &claim)) {
		ring->reader.control->wait_slices++;
		expect_empty(ring);
	}
	return claim;
}

static void pass_record(struct test_ring *ring, uint64_t value, uint16_t frames)
{
	struct ring_claim claim = claim_in_turns(ring, frames);
	test_ring_finish(&claim, value, frames);
	while (ring_read(&ring->reader, &ring->record) == RING_EMPTY)
		ring->reader.control->wait_slices++;
	assert_int_equal(ring->record.alloc.address, value);
	assert_true(test_record_is_intact(&ring->record));
}

// A worker stops reading when its turn is over, and later skips a ring that has nothing in it.
static void test_reading_the_last_record_hands_back_all_room(void **state)
{
	(void)state;
	for (int parks = 0; parks < 2; parks++) {
		struct test_ring *ring =
			test_ring_create((struct wire_config){ .ring_bytes = 8192 });
		struct ring_claim parked = { 0 }, claim;
		if (parks)
			assert_true(ring_try_claim(&ring->writer, TEST_RECORD_WORDS, &parked));
		int count = 0;
		for (; ring_try_claim(&ring->writer, TEST_RECORD_WORDS, &claim); count++)
			test_ring_finish(&claim, 1, 0);
		while (count--)
			assert_int_equal(ring_read(&ring->reader, &ring->record), RING_RECORD);
		if (parks) {
			test_ring_finish(&parked, 2, 0);
			assert_int_equal(ring_read(&ring->reader, &ring->record), RING_RECORD);
		}
		assert_int_equal(ring_free_bytes(&ring->writer), 8192);
		test_ring_destroy(ring);
	}
}

static void test_claims_that_are_never_finished_do_not_stop_the_ring(void **state)
{
	(void)state;
	static const struct {
		uint64_t ring_bytes, claims;
	} cases[] = { { RING_MIN_BYTES, 8 }, { 8 * MIB, RING_MAX_HOLES } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct test_ring *ring =
			test_ring_create((struct wire_config){ .ring_bytes = cases[i].ring_bytes });
		for (uint64_t claims = 0; claims < cases[i].claims; claims++) {
			struct ring_claim deserted = claim_in_turns(ring, 0);
			ring_put(&deserted, claims);
			for (uint64_t value = 0; value < 7; value++)
				pass_record(ring, value, 200);
		}
		test_ring_destroy(ring);
	}
}

static void test_holes_of_a_stopped_program_last_until_the_ring_is_closed(void **state)
{
	struct test_ring *ring = *state;
	struct ring_claim parked;
	for (int i = 0; i < RING_MAX_HOLES; i++)
		assert_true(ring_claim(&ring->writer, 2, &parked));
	assert_true(test_ring_write(ring, 1, 0));
	expect_empty(ring);
	uint64_t stalled_ns = ring->reader.stalled_ns;
	expect_empty(ring);
	assert_int_equal(ring->reader.stalled_ns, stalled_ns);
	ring_close(&ring->reader);
	expect_record(ring, 1);
}

static void test_stepping_over_holes_is_no_sign_of_life(void **state)
{
	struct test_ring *ring = *state;
	for (uint64_t value = 0; value < 8; value++) {
		claim_in_turns(ring, 0);
		pass_record(ring, value, 100);
	}
	expect_empty(ring);
	uint64_t last_activity = ring->reader.last_activity;
	expect_empty(ring);
	assert_int_equal(ring->reader.last_activity, last_activity);
}

static void test_deserted_tickets_are_taken_over(void **state)
{
	struct test_ring *ring = *state;
	uint32_t first = ring_take_ticket(&ring->writer);
	assert_true(ring_answer(&ring->reader, first, 1));
	for (int i = 1; i < RING_REPLY_SLOTS; i++)
		assert_true(ring_take_ticket(&ring->writer));
	ring_reply_for(ring->reader.control, first)->held_at_ms -= 2 * WIRE_DEFAULT_PATIENCE_MS;
	uint32_t ticket = ring_take_ticket(&ring->writer);
	assert_true(ring_answer(&ring->reader, ticket, 2));
	uint64_t answer = 0;
	assert_true(ring_await(&ring->writer, ticket, &answer));
	assert_int_equal(answer, 2);
}

static void test_full_ring_ends_the_profile_when_it_may_not_block(void **state)
{
	struct test_ring *ring = *state;
	uint64_t count = 0;
	while (test_ring_write(ring, count, 2))
		count++;
	assert_int_equal(count, RING_MIN_BYTES / 64);
	assert_int_equal(ring->reader.control->error, CLIENT_RING_FULL);
	assert_false(ring_is_open(&ring->writer));
	for (uint64_t value = 0; value < count; value++)
		expect_record(ring, value);
}

static void test_blocked_writer_gives_up(void **state)
{
	(void)state;
	static const struct {
		struct wire_config config;
		enum client_error error;
	} cases[] = {
		{ { .options = WIRE_BLOCK, .block_timeout_us = 500, .patience_ms = 600000 },
		  CLIENT_TIMED_OUT },
		{ { .options = WIRE_BLOCK, .patience_ms = 1 }, CLIENT_ENGINE_SILENT },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct test_ring *ring = test_ring_create(cases[i].config);
		while (test_ring_write(ring, 1, 2))
			continue;
		assert_int_equal(ring->reader.control->error, cases[i].error);
		assert_true(ring->reader.control->blocked_us > 0);
		test_ring_destroy(ring);
	}
}

static void test_doorbell_rings_once_at_a_quarter(void **state)
{
	struct test_ring *ring = *state;
	for (int i = 0; i < RING_MIN_BYTES / 64; i++) {
		assert_int_equal(doorbell_peek(&ring->bell), i > RING_MIN_BYTES / 64 / 4);
		assert_true(test_ring_write(ring, 1, 2));
	}
}

static void test_answer_reaches_only_a_thread_that_still_waits(void **state)
{
	struct test_ring *ring = *state;
	ring->writer.config.answer_timeout_us = 100;
	uint64_t answer = 0;
	uint32_t ticket = ring_take_ticket(&ring->writer);
	assert_true(ring_answer(&ring->reader, ticket, 42));
	assert_true(ring_await(&ring->writer, ticket, &answer));
	assert_int_equal(answer, 42);

	ticket = ring_take_ticket(&ring->writer);
	assert_false(ring_await(&ring->writer, ticket, &answer));
	assert_false(ring_answer(&ring->reader, ticket, 43));
	assert_true(ring_is_open(&ring->writer));
}

static void test_damage_is_noticed(void **state)
{
	(void)state;
	static const struct {
		const char *name;
		uint64_t head;
		struct record_header header;
	} cases[] = {
		{ "head past the limit", RING_MIN_BYTES + 8, { .words = 2, .type = RECORD_FREE } },
		{ "head between words", 17, { .words = 2, .type = RECORD_FREE } },
		{ "no length", 16, { .type = RECORD_FREE } },
		{ "longer than was claimed", 16, { .words = 3, .type = RECORD_UNMAP } },
		{ "wrong length for its type", 24, { .words = 3, .type = RECORD_FREE } },
		{ "unknown type", 16, { .words = 2, .type = RECORD_TYPES } },
		{ "unknown heap", 16, { .words = 2, .type = RECORD_FREE, .heap = WIRE_MAX_HEAPS } },
		{ "neither key nor stack", 40, { .words = 5, .type = RECORD_ALLOC } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct test_ring *ring = test_ring_create((struct wire_config){ 0 });
		ring->reader.control->head = cases[i].head;
		ring->reader.words[0] = ring_pack_header(cases[i].header);
		if (ring_read(&ring->reader, &ring->record) != RING_CORRUPT)
			fail_msg("%s: accepted", cases[i].name);
		test_ring_destroy(ring);
	}
}

#define RING_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RING_TEST(test_records_survive_wrapping),
		RING_TEST(test_parked_writer_stalls_nobody_and_comes_before_its_next_record),
		RING_TEST(test_writers_parked_before_their_headers_resume_in_any_order),
		RING_TEST(test_full_ring_ends_the_profile_when_it_may_not_block),
		RING_TEST(test_doorbell_rings_once_at_a_quarter),
		RING_TEST(test_answer_reaches_only_a_thread_that_still_waits),
		RING_TEST(test_holes_of_a_stopped_program_last_until_the_ring_is_closed),
		RING_TEST(test_stepping_over_holes_is_no_sign_of_life),
		RING_TEST(test_deserted_tickets_are_taken_over),
		cmocka_unit_test(test_reading_the_last_record_hands_back_all_room),
		cmocka_unit_test(test_claims_that_are_never_finished_do_not_stop_the_ring),
		cmocka_unit_test(test_sizes_are_rounded_and_capped),
		cmocka_unit_test(test_blocked_writer_gives_up),
		cmocka_unit_test(test_damage_is_noticed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
