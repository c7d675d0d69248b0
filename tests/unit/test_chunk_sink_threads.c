// Plays traced's part: takes chunks from the outbox and puts the packets together again.
#include "base/map.h"
#include "base/reader.h"
#include "base/thread.h"
#include "base/vec.h"
#include "traced/chunk_sink.h"
#include "traced/outbox.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
	CHUNK_SIZE = 4088,
	BUFFER_ID = 9,
	WRITERS = 3,
	PACKETS = 1500,
	LOSS_MARK = (1 << 28) - 1,
};

// What has arrived from one writer.
struct stream {
	uint32_t chunks;
	size_t packets;
	size_t partial; // Bytes of the packet that is not yet whole.
	bool lost;
};

struct fixture {
	struct outbox *outbox;
	struct sink *sink;
	struct stream streams[WRITERS + 1];
};

static int set_up(void **state)
{
	struct fixture *fixture = *state = NEW(struct fixture);
	assert_null(outbox_create(&fixture->outbox));
	fixture->sink = chunk_sink_create(fixture->outbox, CHUNK_SIZE, BUFFER_ID);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;
	chunk_sink_destroy(fixture->sink);
	outbox_destroy(fixture->outbox);
	free(fixture);
	return 0;
}

// Tiny ones, ones that end around a chunk's end, and ones that span many chunks.
static size_t packet_size(size_t number)
{
	if (number % 100 == 99)
		return 100000;
	return number % 3 ? 1 + hash_u64(number) % 40 : CHUNK_SIZE - number / 3 % 80;
}

static uint8_t packet_byte(size_t number, size_t offset)
{
	return (uint8_t)(number + offset * 7);
}

static void write_numbered(struct sequence *sequence, size_t number)
{
	size_t size = packet_size(number);
	CLEANUP(drop_free) uint8_t *packet = xmalloc(size);
	for (size_t i = 0; i < size; i++)
		packet[i] = packet_byte(number, i);
	sequence_write(sequence, packet, size);
}

static void take_fragment(struct stream *stream, struct reader *chunk, bool continues)
{
	uint64_t length = reader_varint(chunk);
	stream->lost = length == LOSS_MARK;
	if (stream->lost)
		return;
	const uint8_t *bytes = reader_take(chunk, length);
	assert_false(chunk->failed);
	for (size_t i = 0; i < length; i++) {
		if (bytes[i] != packet_byte(stream->packets, stream->partial++))
			fail_msg("packet %zu is damaged", stream->packets);
	}
	if (continues)
		return;
	assert_int_equal(stream->partial, packet_size(stream->packets++));
	stream->partial = 0;
}

static void take_chunk(struct fixture *fixture, const struct parcel *parcel)
{
	assert_int_equal(parcel->id, BUFFER_ID);
	assert_in_range(parcel->size, 1, CHUNK_SIZE);
	struct reader chunk = reader_over(parcel->chunk, parcel->size);
	uint32_t chunk_id = reader_u32(&chunk);
	uint16_t writer = reader_u16(&chunk), flags = reader_u16(&chunk);
	assert_in_range(writer, 1, WRITERS);
	struct stream *stream = &fixture->streams[writer];
	assert_int_equal(chunk_id, stream->chunks++);
	assert_int_equal(!!(flags & 1 << 10), stream->partial > 0);
	for (unsigned left = flags & 1023; left; left--)
		take_fragment(stream, &chunk, left == 1 && flags & 1 << 11);
	assert_int_equal(chunk.left, 0);
}

// Takes chunks up to the next acknowledgement.
static void take_until_message(struct fixture *fixture)
{
	for (bool done = false; !done;) {
		const struct parcel *parcel = outbox_first(fixture->outbox);
		if (!parcel) {
			struct pollfd wake = { outbox_wake_fd(fixture->outbox), POLLIN, 0 };
			assert_int_equal(poll(&wake, 1, 90000), 1);
			outbox_clear_wake(fixture->outbox);
			continue;
		}
		done = parcel->kind != PARCEL_CHUNK;
		if (!done)
			take_chunk(fixture, parcel);
		outbox_remove_first(fixture->outbox);
	}
}

static void *write_packets(void *data)
{
	struct fixture *fixture = data;
	struct sequence *sequence = sequence_open(fixture->sink);
	for (size_t number = 0; number < PACKETS; number++) {
		write_numbered(sequence, number);
		if (number % 50 == 0)
			chunk_sink_flush(fixture->sink);
	}
	sequence_close(sequence);
	outbox_add_message(fixture->outbox, PARCEL_STOPPED, 0);
	return NULL;
}

static void test_packets_of_many_threads_arrive_whole_and_in_order(void **state)
{
	struct fixture *fixture = *state;
	pthread_t threads[WRITERS];
	for (size_t i = 0; i < WRITERS; i++)
		assert_null(thread_start(&threads[i], "writer", write_packets, fixture));
	for (size_t i = 0; i < WRITERS; i++)
		take_until_message(fixture);
	for (size_t i = 0; i < WRITERS; i++) {
		pthread_join(threads[i], NULL);
		assert_int_equal(fixture->streams[i + 1].packets, PACKETS);
	}
	assert_int_equal(outbox_backlog(fixture->outbox), 0);
	assert_false(sink_failed(fixture->sink));
}

static void test_a_frozen_service_holds_no_writer_and_the_loss_is_marked(void **state)
{
	struct fixture *fixture = *state;
	struct sequence *sequence = sequence_open(fixture->sink);
	size_t written = 0;
	// Most of the backlog is made of one parcel, which spares the test from checking it all.
	struct parcel *ballast = xmalloc(sizeof(*ballast));
	*ballast = (struct parcel){ .kind = PARCEL_FLUSHED, .size = OUTBOX_MAX_BYTES - MIB };
	assert_int_equal(sink_pressure(fixture->sink), 0);
	outbox_add(fixture->outbox, ballast);
	assert_in_range(sink_pressure(fixture->sink), 1, SINK_FULL - 1);
	while (!sink_failed(fixture->sink))
		write_numbered(sequence, written++);
	assert_true(chunk_sink_overflowed(fixture->sink));
	sequence_close(sequence);
	outbox_add_message(fixture->outbox, PARCEL_STOPPED, 0);

	take_until_message(fixture);
	take_until_message(fixture);
	assert_int_equal(fixture->streams[1].packets, written - 1);
	assert_true(fixture->streams[1].lost);
}

static void test_a_closed_outbox_fails_its_sinks(void **state)
{
	struct fixture *fixture = *state;
	struct sequence *sequence = sequence_open(fixture->sink);
	write_numbered(sequence, 1);
	outbox_close(fixture->outbox);
	write_numbered(sequence, 99);
	sequence_close(sequence);
	assert_int_equal(sink_pressure(fixture->sink), SINK_FULL);
	assert_false(chunk_sink_overflowed(fixture->sink));
	assert_null(outbox_first(fixture->outbox));
}

static void test_a_writer_id_that_comes_round_again_continues_its_chunks(void **state)
{
	struct outbox *outbox = ((struct fixture *)*state)->outbox;
	struct writer held = outbox_open_writer(outbox), used = outbox_open_writer(outbox);
	used.next_chunk = 5;
	outbox_close_writer(outbox, used);
	for (int id = 3; id <= 32767; id++)
		assert_int_equal(outbox_open_writer(outbox).id, id);
	struct writer again = outbox_open_writer(outbox);
	assert_int_not_equal(again.id, held.id);
	assert_int_equal(again.id, used.id);
	assert_int_equal(again.next_chunk, 5);
	assert_int_equal(outbox_open_writer(outbox).id, 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_packets_of_many_threads_arrive_whole_and_in_order),
		TEST(test_a_frozen_service_holds_no_writer_and_the_loss_is_marked),
		TEST(test_a_closed_outbox_fails_its_sinks),
		TEST(test_a_writer_id_that_comes_round_again_continues_its_chunks),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
