// The whole heap source, from hello to packets, with clients that run on threads of this process.
#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "unit/heap_rig.h"

#include <setjmp.h>

#include <cmocka.h>

#define PATIENCE_NS (120 * NS_PER_S)
#define MAIN_THREAD ((struct record_header){ .tid = 1 })

enum {
	IDLERS = 4,
	STRANGER = 54321,
};

static pid_t idlers[IDLERS];

static void await_count(struct rig *rig, const unsigned *count, unsigned wanted)
{
	for (uint64_t deadline = monotonic_ns() + PATIENCE_NS; *count < wanted;) {
		assert_true(monotonic_ns() < deadline);
		loop_step(rig->loop, 100);
	}
}

// What the packets say of one pid, by Perfetto's running totals and by cairn's rows.
struct summary {
	int64_t live, row_live;
	uint64_t allocated, row_allocated, at_max;
	unsigned packets, continued, last_dumps;
	size_t largest_packet;
	const Trace__ProcessHeapSamples *last;
};

static void add_dump(struct summary *summary, struct map *latest,
		     const Trace__ProcessHeapSamples *dump)
{
	for (size_t i = 0; i < dump->n_samples; i++) {
		const Trace__HeapSample *sample = dump->samples[i];
		struct map_entry *entry = map_insert(latest, sample->callstack_id);
		const Trace__HeapSample *before = entry->pointer ?: &(Trace__HeapSample){ 0 };
		assert_true(sample->self_allocated >= before->self_allocated);
		assert_true(sample->self_freed >= before->self_freed);
		assert_true(sample->free_count >= before->free_count);
		uint64_t allocated = sample->self_allocated - before->self_allocated;
		summary->allocated += allocated;
		summary->live += (int64_t)(allocated - (sample->self_freed - before->self_freed));
		summary->at_max += sample->self_max;
		entry->pointer = (void *)sample;
	}
	const HeapRows *rows = dump->cairn ? dump->cairn->rows : NULL;
	for (size_t i = 0; rows && i < rows->n_live_bytes; i++)
		summary->row_live += rows->live_bytes[i];
	for (size_t i = 0; rows && i < rows->n_allocated_bytes; i++)
		summary->row_allocated += rows->allocated_bytes[i];
	summary->last = dump;
}

static struct summary summarise(const struct rig_session *recording, pid_t pid, const char *heap)
{
	struct summary summary = { 0 };
	CLEANUP(map_deinit) struct map latest = { 0 };
	uint64_t index = 0;
	VEC_EACH(packet, &recording->sink.packets) {
		const Trace__ProfilePacket *profile = (*packet)->profile_packet;
		if (!profile || strcmp(profile->process_dumps[0]->heap_name, heap) != 0)
			continue;
		assert_int_equal(profile->index, index++);
		const Trace__ProcessHeapSamples *dump = profile->process_dumps[0];
		if (dump->pid != (uint64_t)pid)
			continue;
		add_dump(&summary, &latest, dump);
		summary.packets++;
		summary.continued += profile->continued;
		summary.last_dumps += dump->cairn && dump->cairn->has_end && !profile->continued;
		summary.largest_packet =
			MAX(summary.largest_packet, trace__packet__get_packed_size(*packet));
	}
	REQUIRE(summary.last);
	return summary;
}

// Most tests have one session, with one client that may wait for room.
struct simple {
	struct rig rig;
	struct rig_session recording;
	struct ring_writer client;
	pid_t pid;
};

static void begin(struct simple *test, struct heap_config config)
{
	rig_init(&test->rig, NULL);
	config.block_client = true;
	rig_start(&test->rig, &test->recording, config);
	test->pid = idlers[0];
	assert_true(
		rig_connect(&test->recording, test->pid, geteuid(), HELLO_STARTUP, &test->client));
}

static struct summary stop(struct simple *test, const char *heap)
{
	rig_stop(&test->recording);
	return summarise(&test->recording, test->pid, heap);
}

static void finish(struct simple *test)
{
	rig_disconnect(&test->client);
	memory_sink_deinit(&test->recording.sink);
	rig_deinit(&test->rig);
}

// Returns once the engine has applied all that came before.
static void ask(const struct ring_writer *client, struct record_header header, const char *name)
{
	struct record_name record = { .ticket = ring_take_ticket(client) };
	snprintf(record.name, sizeof(record.name), "%s", name);
	assert_true(rig_send(client, header, &record.ticket, sizeof(record) - sizeof(header)));
	uint64_t answer;
	assert_true(ring_await(client, record.ticket, &answer));
}

static void snapshot(const struct ring_writer *client)
{
	ask(client, (struct record_header){ .type = RECORD_SNAPSHOT }, "here");
}

enum {
	WRITERS_PER_PROCESS = 3,
	ROUNDS = 4000,
	KEPT = 50,
	BLOCK = 24,
};

struct writer {
	pthread_t thread;
	const struct ring_writer *client;
	uint32_t tid;
	atomic_uint *finished;
};

static void *churn(void *data)
{
	struct writer *writer = data;
	struct record_header header = { .tid = writer->tid };
	uint64_t base = (uint64_t)writer->tid << 32;
	for (uint64_t i = 0; i < ROUNDS; i++) {
		REQUIRE(rig_allocate(writer->client, header, base + i, BLOCK, 0x1000 + i % 7,
				     i >= 7));
		REQUIRE(i < KEPT || rig_free(writer->client, header, base + i - KEPT));
	}
	atomic_fetch_add(writer->finished, 1);
	return NULL;
}

static void test_many_writers_lose_nothing_through_small_rings_while_dumps_go_on(void **state)
{
	(void)state;
	struct rig rig;
	struct rig_session recording;
	rig_init(&rig, &(struct heap_service_options){ .workers = 3 });
	rig_start(&rig, &recording,
		  (struct heap_config){ .shmem_size_bytes = 8192,
					.block_client = true,
					.automatic_dumps = true,
					.dump_interval_ms = 3 });
	struct ring_writer clients[IDLERS];
	struct writer writers[IDLERS * WRITERS_PER_PROCESS];
	atomic_uint finished = 0;
	for (size_t i = 0; i < IDLERS; i++)
		assert_true(
			rig_connect(&recording, idlers[i], geteuid(), HELLO_STARTUP, &clients[i]));
	for (uint32_t i = 0; i < ARRAY_SIZE(writers); i++) {
		writers[i] = (struct writer){ 0, &clients[i % IDLERS], i + 1, &finished };
		assert_int_equal(pthread_create(&writers[i].thread, NULL, churn, &writers[i]), 0);
	}
	struct heap_stats stats;
	while (atomic_load(&finished) < ARRAY_SIZE(writers)) {
		heap_session_dump(recording.session, NULL);
		heap_session_flush(recording.session);
		heap_session_stats(recording.session, &stats);
		loop_step(rig.loop, 5);
	}
	for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
		pthread_join(writers[i].thread, NULL);
	heap_session_stop(recording.session);
	heap_session_stats(recording.session, &stats);
	assert_int_equal(stats.allocations, ARRAY_SIZE(writers) * ROUNDS);
	assert_int_equal(stats.complete_stacks, stats.samples);
	rig_stop(&recording);
	assert_int_equal(recording.ends[HEAP_END_STOPPED], IDLERS);
	for (size_t i = 0; i < IDLERS; i++) {
		struct summary summary = summarise(&recording, idlers[i], HEAP_NAME_MALLOC);
		assert_int_equal(summary.live, WRITERS_PER_PROCESS * KEPT * BLOCK);
		assert_int_equal(summary.allocated, WRITERS_PER_PROCESS * ROUNDS * BLOCK);
		assert_int_equal(summary.row_live, summary.live);
		assert_int_equal(summary.row_allocated, summary.allocated);
		assert_false(ring_is_open(&clients[i]));
		rig_disconnect(&clients[i]);
	}
	memory_sink_deinit(&recording.sink);
	rig_deinit(&rig);
}

static void test_a_large_heap_keeps_the_order_of_operations(void **state)
{
	(void)state;
	enum {
		BLOCKS = 60000
	};
	struct simple test;
	begin(&test, (struct heap_config){ 0 });
	for (uint64_t i = 0; i < BLOCKS; i++)
		rig_allocate(&test.client, MAIN_THREAD, i, 10, 0x1000, i > 0);
	for (uint64_t i = 0; i < 1000; i++) {
		struct record_header header = { .flags = i % 3 ? 0 : RECORD_PROVISIONAL, .tid = 1 };
		rig_allocate(&test.client, MAIN_THREAD, BLOCKS + i, 5, 0x1000, true);
		rig_free(&test.client, header, BLOCKS + i);
		rig_free(&test.client, MAIN_THREAD, i);
		rig_allocate(&test.client, MAIN_THREAD, i, 11, 0x1000, i % 5);
	}
	assert_int_equal(stop(&test, HEAP_NAME_MALLOC).live, BLOCKS * 10 + 1000);
	finish(&test);
}

static void test_a_large_dump_is_split_near_the_packet_limit(void **state)
{
	(void)state;
	enum {
		STACKS = 30000
	};
	struct simple test;
	begin(&test, (struct heap_config){ 0 });
	for (uint64_t i = 1; i <= STACKS; i++)
		rig_allocate(&test.client, MAIN_THREAD, i, 100000, 0x1000 + i, false);
	struct summary summary = stop(&test, HEAP_NAME_MALLOC);
	assert_int_equal(summary.live, UINT64_C(100000) * STACKS);
	assert_int_equal(summary.row_live, summary.live);
	assert_true(summary.continued >= 2 && summary.continued == summary.packets - 1);
	assert_in_range(summary.largest_packet, 300000, 410000);
	finish(&test);
}

static void test_a_failed_realloc_across_a_dump_makes_no_total_decrease(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ 0 });
	rig_allocate(&test.client, MAIN_THREAD, 8, 100, 0x1000, false);
	rig_free(&test.client, (struct record_header){ .flags = RECORD_PROVISIONAL, .tid = 1 }, 8);
	snapshot(&test.client);
	rig_free(&test.client, (struct record_header){ .type = RECORD_UNDO_FREE, .tid = 1 }, 8);
	struct summary summary = stop(&test, HEAP_NAME_MALLOC);
	assert_int_equal(summary.packets, 2);
	assert_int_equal(summary.live, 100);
	assert_int_equal(summary.row_allocated, 100);
	finish(&test);
}

static void test_a_writer_parked_in_mid_record_holds_up_nothing(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ .shmem_size_bytes = 8192 });
	rig_allocate(&test.client, MAIN_THREAD, 1, 100, 0x1000, false);
	struct ring_claim parked = { 0 };
	assert_true(ring_claim(&test.client, 2, &parked));
	for (uint64_t i = 2; i < 2000; i++)
		assert_true(rig_allocate(&test.client, MAIN_THREAD, i, 1, 0x1000, true));
	snapshot(&test.client);
	ring_put(&parked, 1);
	ring_commit(&parked, ring_pack_header((struct record_header){ .words = 2, RECORD_FREE }));
	assert_int_equal(stop(&test, HEAP_NAME_MALLOC).live, 1998);
	assert_int_equal(test.recording.ends[HEAP_END_STOPPED], 1);
	finish(&test);
}

static void test_exec_frees_the_old_heap_and_exit_keeps_the_new_one(void **state)
{
	(void)state;
	pid_t pid = take_fd(&idlers[IDLERS - 1]);
	struct simple test = { .pid = pid };
	rig_init(&test.rig, NULL);
	rig_start(&test.rig, &test.recording, (struct heap_config){ 0 });
	struct ring_writer first;
	REQUIRE(rig_connect(&test.recording, pid, geteuid(), HELLO_STARTUP, &first));
	rig_allocate(&first, MAIN_THREAD, 1, 1000, 0x1000, false);
	REQUIRE(rig_connect(&test.recording, pid, geteuid(), HELLO_STARTUP, &test.client));
	rig_allocate(&test.client, MAIN_THREAD, 2, 7, 0x1000, false);
	rig_kill_idler(pid);
	await_count(&test.rig, &test.recording.events[HEAP_EVENT_ENDED], 2);
	struct summary summary = stop(&test, HEAP_NAME_MALLOC);
	assert_int_equal(test.recording.ends[HEAP_END_EXEC], 1);
	assert_int_equal(test.recording.ends[HEAP_END_EXIT], 1);
	assert_int_equal(summary.last_dumps, 2);
	assert_int_equal(summary.allocated, 1007);
	assert_int_equal(summary.live, 7);
	assert_true(summary.last->disconnected);
	rig_disconnect(&first);
	finish(&test);
}

static void test_dump_at_max_writes_the_peak_once(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ .dump_at_max = true });
	rig_allocate(&test.client, MAIN_THREAD, 1, 100, 0x1000, false);
	rig_allocate(&test.client, MAIN_THREAD, 2, 20, 0x2000, false);
	rig_free(&test.client, MAIN_THREAD, 1);
	snapshot(&test.client);
	rig_allocate(&test.client, MAIN_THREAD, 3, 50, 0x3000, false);
	struct summary summary = stop(&test, HEAP_NAME_MALLOC);
	assert_int_equal(summary.packets, 1);
	assert_int_equal(summary.at_max, 120);
	assert_int_equal(summary.allocated, 0);
	finish(&test);
}

static void test_heaps_of_one_name_are_added_up_and_others_stay_off(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ .heaps = { (const char *[]){ "pool" }, 1 } });
	const char *names[] = { "pool", "other", "pool" };
	for (uint32_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct record_header header = { .type = RECORD_HEAP,
						.heap = WIRE_HEAP_FIRST_CUSTOM + i };
		ask(&test.client, header, names[i]);
		assert_int_equal(test.client.control->intervals[header.heap], i != 1);
		rig_allocate(&test.client, header, 0, 10u << i, 0x1000, false);
	}
	assert_int_equal(test.client.control->intervals[WIRE_HEAP_MALLOC], 0);
	assert_int_equal(stop(&test, "pool").live, 10 + 40);
	finish(&test);
}

static void test_a_second_session_is_rejected_and_told_of_the_first(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ .label = "the first one" });
	struct rig_session second;
	rig_start(&test.rig, &second, (struct heap_config){ .pids = &test.pid, .pid_count = 1 });
	assert_int_equal(heap_service_probe(test.rig.service, test.pid), HEAP_CLIENT_BUSY);
	rig_stop(&second);
	assert_int_equal(second.events[HEAP_EVENT_REJECTED], 1);
	assert_non_null(strstr(second.problem, "the first one"));
	assert_true(summarise(&second, test.pid, HEAP_NAME_MALLOC).last->rejected_concurrent);
	memory_sink_deinit(&second.sink);
	assert_true(rig_allocate(&test.client, MAIN_THREAD, 1, 5, 0x1000, false));
	assert_int_equal(stop(&test, HEAP_NAME_MALLOC).live, 5);
	finish(&test);
}

static void test_a_scribbled_ring_ends_only_its_own_profile(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ 0 });
	struct ring_writer vandal;
	REQUIRE(rig_connect(&test.recording, idlers[1], geteuid(), HELLO_STARTUP, &vandal));
	rig_allocate(&vandal, MAIN_THREAD, 1, 3, 0x1000, false);
	rig_free(&vandal, (struct record_header){ .type = 200 }, 1);
	await_count(&test.rig, &test.recording.ends[HEAP_END_CORRUPTED], 1);
	assert_false(ring_is_open(&vandal));
	assert_true(rig_allocate(&test.client, MAIN_THREAD, 1, 5, 0x1000, false));
	assert_int_equal(stop(&test, HEAP_NAME_MALLOC).live, 5);
	struct summary damaged = summarise(&test.recording, idlers[1], HEAP_NAME_MALLOC);
	assert_true(damaged.last->buffer_corrupted);
	assert_int_equal(damaged.live, 3);
	rig_disconnect(&vandal);
	finish(&test);
}

static void test_a_client_that_gave_up_is_recorded_as_overran(void **state)
{
	(void)state;
	struct simple test;
	begin(&test, (struct heap_config){ 0 });
	ring_fail(&test.client, CLIENT_TIMED_OUT);
	await_count(&test.rig, &test.recording.ends[HEAP_END_OVERRAN], 1);
	const Trace__ProcessHeapSamples *last = stop(&test, HEAP_NAME_MALLOC).last;
	assert_true(last->buffer_overran && last->client_error == 1 && last->cairn->lost_records);
	finish(&test);
}

static void test_a_users_limits_hold_across_sessions(void **state)
{
	(void)state;
	struct rig rig;
	struct rig_session sessions[2];
	rig_init(&rig, &(struct heap_service_options){
			       .user_limits = { .processes = 1, .memory_bytes = MIB } });
	for (size_t i = 0; i < 2; i++)
		rig_start(&rig, &sessions[i],
			  (struct heap_config){ .shmem_size_bytes = 65536, .block_client = true });
	struct ring_writer greedy, other;
	REQUIRE(rig_connect(&sessions[0], idlers[0], STRANGER, HELLO_STARTUP, &greedy));
	assert_false(rig_connect(&sessions[1], idlers[1], STRANGER, HELLO_STARTUP, &other));
	REQUIRE(rig_connect(&sessions[1], idlers[2], STRANGER + 1, HELLO_STARTUP, &other));
	for (uint64_t i = 0; rig_allocate(&greedy, MAIN_THREAD, i, 1, 0x1000, i > 0); i++)
		assert_true(i < 1000000);
	await_count(&rig, &sessions[0].ends[HEAP_END_GUARDRAIL], 1);
	assert_true(ring_is_open(&other));
	for (size_t i = 0; i < 2; i++) {
		rig_stop(&sessions[i]);
		assert_non_null(strstr(sessions[i].problem, "has reached the limit"));
		assert_true(
			summarise(&sessions[i], idlers[i], HEAP_NAME_MALLOC).last->hit_guardrail);
		memory_sink_deinit(&sessions[i].sink);
	}
	rig_disconnect(&greedy);
	rig_disconnect(&other);
	rig_deinit(&rig);
}

static int spawn_idlers(void **state)
{
	(void)state;
	for (size_t i = 0; i < IDLERS; i++)
		idlers[i] = rig_spawn_idler();
	return 0;
}

static int kill_idlers(void **state)
{
	(void)state;
	for (size_t i = 0; i < IDLERS; i++)
		if (idlers[i] > 0)
			rig_kill_idler(idlers[i]);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			test_many_writers_lose_nothing_through_small_rings_while_dumps_go_on),
		cmocka_unit_test(test_a_large_heap_keeps_the_order_of_operations),
		cmocka_unit_test(test_a_large_dump_is_split_near_the_packet_limit),
		cmocka_unit_test(test_a_failed_realloc_across_a_dump_makes_no_total_decrease),
		cmocka_unit_test(test_a_writer_parked_in_mid_record_holds_up_nothing),
		cmocka_unit_test(test_exec_frees_the_old_heap_and_exit_keeps_the_new_one),
		cmocka_unit_test(test_dump_at_max_writes_the_peak_once),
		cmocka_unit_test(test_heaps_of_one_name_are_added_up_and_others_stay_off),
		cmocka_unit_test(test_a_second_session_is_rejected_and_told_of_the_first),
		cmocka_unit_test(test_a_scribbled_ring_ends_only_its_own_profile),
		cmocka_unit_test(test_a_client_that_gave_up_is_recorded_as_overran),
		cmocka_unit_test(test_a_users_limits_hold_across_sessions),
	};
	return cmocka_run_group_tests(tests, spawn_idlers, kill_idlers);
}
