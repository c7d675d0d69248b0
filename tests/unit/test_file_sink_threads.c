#include "trace/file_sink.h"

#include "base/hash.h"
#include "base/thread.h"
#include "trace/packet.h"
#include "trace/packet_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

enum {
	WRITERS = 4,
	PACKETS_EACH = 5000
};

// A file in memory, which outlives its sink.
struct file {
	int fd;
	char path[32];
	struct sink *sink;
};

static struct file start_file(struct file_sink_options options)
{
	struct file file = { .fd = memfd_create("trace", MFD_CLOEXEC) };
	assert_true(file.fd >= 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	options.path = "test.pftrace";
	file.sink = file_sink_create(dup(file.fd), &options);
	return file;
}

// The packet carries `noise` bytes that do not compress.
static void write_numbered(struct sequence *sequence, uint64_t number, size_t noise)
{
	uint64_t *words = test_calloc(1, noise + 1);
	for (size_t i = 0; i < noise / sizeof(*words); i++)
		words[i] = hash_combine(number, i);
	Trace__Packet packet = TRACE__PACKET__INIT;
	PB_SET(&packet, timestamp, number);
	PB_SET(&packet, cairn_cpu, ((ProtobufCBinaryData){ noise, (uint8_t *)words }));
	packet_write(sequence, &packet);
	test_free(words);
}

// Checks that each sequence counts from 0 without a gap, and that the file ends cleanly.
static uint64_t count_numbered(const struct file *file)
{
	struct packet_reader *reader;
	assert_null(packet_reader_open(file->path, &reader));
	uint64_t next[WRITERS + 2] = { 0 };
	uint64_t count = 0;
	struct packet raw;
	for (bool first = true; packet_reader_next(reader, &raw); first = false) {
		Trace__Packet *packet = trace__packet__unpack(NULL, raw.size, raw.bytes);
		assert_non_null(packet);
		assert_in_range(packet->trusted_packet_sequence_id, 1, WRITERS + 1);
		if (first)
			assert_int_equal(packet->clock_snapshot->n_clocks, 6);
		if (packet->has_cairn_cpu) {
			assert_int_equal(packet->timestamp,
					 next[packet->trusted_packet_sequence_id]++);
			count++;
		}
		trace__packet__free_unpacked(packet, NULL);
	}
	assert_int_equal(packet_reader_end(reader), PACKET_END_CLEAN);
	packet_reader_destroy(reader);
	return count;
}

static void *write_many(void *sink)
{
	struct sequence *sequence = sequence_open(sink);
	for (uint64_t number = 0; number < PACKETS_EACH; number++)
		write_numbered(sequence, number, number == 1000 ? 600000 : 0);
	sequence_close(sequence);
	return NULL;
}

static void test_keeps_every_packet_of_every_thread_in_order(void **state)
{
	(void)state;
	struct file file = start_file((struct file_sink_options){ 0 });
	pthread_t threads[WRITERS];
	for (size_t i = 0; i < WRITERS; i++)
		assert_null(thread_start(&threads[i], "writer", write_many, file.sink));
	for (size_t i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	assert_null(file_sink_finish(file.sink));
	assert_int_equal(count_numbered(&file), WRITERS * PACKETS_EACH);
	close(file.fd);
}

static uint64_t wait_for_growth(struct sink *sink, uint64_t size)
{
	for (int waits = 0; waits < 60000 && file_sink_size(sink) == size; waits++)
		usleep(1000);
	return file_sink_size(sink);
}

static void test_writes_unflushed_packets_compressed_as_the_run_goes(void **state)
{
	(void)state;
	static uint8_t zeros[300000];
	struct file file = start_file((struct file_sink_options){ 0 });
	uint64_t opening = wait_for_growth(file.sink, 0);

	struct sequence *sequence = sequence_open(file.sink);
	Trace__Packet packet = TRACE__PACKET__INIT;
	PB_SET(&packet, cairn_cpu, ((ProtobufCBinaryData){ sizeof(zeros), zeros }));
	packet_write(sequence, &packet);
	uint64_t size = wait_for_growth(file.sink, opening);
	assert_in_range(size, opening + 1, sizeof(zeros) / 50);
	sequence_close(sequence);
	assert_null(file_sink_finish(file.sink));
	assert_int_equal(count_numbered(&file), 1);
	close(file.fd);
}

static void test_pressure_leaves_the_reserved_room(void **state)
{
	(void)state;
	enum {
		LIMIT = 1 << 20,
		LAST_WORDS = 300000
	};
	struct file file = start_file((struct file_sink_options){ .max_size = LIMIT });
	struct sequence *sequence = sequence_open(file.sink);
	sink_reserve(file.sink, LAST_WORDS);
	assert_int_equal(sink_pressure(file.sink), 0);

	uint64_t number = 0;
	bool thinned = false;
	for (unsigned level; (level = sink_pressure(file.sink)) < SINK_FULL; thinned |= level > 0)
		write_numbered(sequence, number++, 1000);
	write_numbered(sequence, number++, LAST_WORDS);
	sequence_close(sequence);
	assert_null(file_sink_finish(file.sink));
	assert_true(thinned);
	assert_in_range(lseek(file.fd, 0, SEEK_END), LIMIT * 3 / 4, LIMIT);
	assert_int_equal(count_numbered(&file), number);
	close(file.fd);
}

static void post(void *semaphore)
{
	sem_post(semaphore);
}

static void test_failed_write_leaves_whole_packets_and_blocks_nobody(void **state)
{
	(void)state;
	struct rlimit usual;
	getrlimit(RLIMIT_FSIZE, &usual);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1000000, usual.rlim_max });
	sem_t failed;
	sem_init(&failed, 0, 0);
	struct file file =
		start_file((struct file_sink_options){ .on_failure = post, .context = &failed });
	struct sequence *sequence = sequence_open(file.sink);
	for (uint64_t number = 0; number < 20; number++)
		write_numbered(sequence, number, 100000);
	sequence_flush(sequence);
	while (sem_wait(&failed) < 0)
		continue;
	setrlimit(RLIMIT_FSIZE, &usual);

	assert_true(sink_failed(file.sink));
	assert_int_equal(sink_pressure(file.sink), SINK_FULL);
	static char megabyte[1 << 20];
	for (int i = 0; i < 100; i++) // More than the sink would buffer.
		sequence_write(sequence, megabyte, sizeof(megabyte));
	sequence_close(sequence);
	struct error *err = file_sink_finish(file.sink);
	assert_int_equal(err->errnum, EFBIG);
	assert_non_null(strstr(err->message, "test.pftrace"));
	error_destroy(err);
	assert_in_range(count_numbered(&file), 6, 9);
	sem_destroy(&failed);
	close(file.fd);
}

static void test_full_disk_is_reported_with_a_remedy(void **state)
{
	(void)state;
	struct sink *sink = file_sink_create(open("/dev/full", O_WRONLY | O_CLOEXEC),
					     &(struct file_sink_options){ .path = "/dev/full" });
	struct error *err = file_sink_finish(sink);
	assert_int_equal(err->errnum, ENOSPC);
	assert_non_null(strstr(err->hint, "--max-size"));
	error_destroy(err);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_keeps_every_packet_of_every_thread_in_order),
		cmocka_unit_test(test_writes_unflushed_packets_compressed_as_the_run_goes),
		cmocka_unit_test(test_pressure_leaves_the_reserved_room),
		cmocka_unit_test(test_failed_write_leaves_whole_packets_and_blocks_nobody),
		cmocka_unit_test(test_full_disk_is_reported_with_a_remedy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
