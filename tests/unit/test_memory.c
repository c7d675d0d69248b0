#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "memory/owners.h"
#include "memory/pages.h"
#include "report/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static void test_owners_agree_with_an_array(void **state)
{
	(void)state;
	enum memory_owner model[64] = { 0 };
	CLEANUP(drop_vec) owner_map map = { 0 };
	for (uint64_t step = 0; step < 5000; step++) {
		uint64_t random = hash_u64(step);
		uint64_t start = random % 48, size = (random >> 8) % 16;
		enum memory_owner owner = (random >> 16) % 4;
		owner_map_set(&map, start, size, owner);
		for (uint64_t at = start; at < start + size; at++)
			model[at] = owner;
		for (uint64_t at = 0; at < ARRAY_SIZE(model); at++) {
			uint64_t end, same_until = at;
			while (same_until < ARRAY_SIZE(model) && model[same_until] == model[at])
				same_until++;
			assert_int_equal(owner_map_find(&map, at, &end), model[at]);
			assert_int_equal(MIN(end, ARRAY_SIZE(model)), same_until);
		}
	}
}

static uint64_t bytes_read_so_far(void)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	assert_int_equal(file_read("/proc/self/io", KIB, &text), 0);
	return strtoull(text.data + strlen("rchar:"), NULL, 10);
}

// A file stands in for pagemap. It says that every fourth page of the first gigabyte is resident.
static void test_counting_is_exact_when_small_and_bounded_when_vast(void **state)
{
	(void)state;
	const uint64_t entries[4] = { UINT64_C(1) << 63 | UINT64_C(1) << 56 };
	CLEANUP(buf_deinit) struct buf start = { 0 };
	for (uint64_t at = 0; at < GIB; at += ARRAY_SIZE(entries) * PAGE_BYTES)
		buf_append(&start, entries, sizeof(entries));
	CLEANUP(drop_fd) int fd = memfd_create("pagemap", MFD_CLOEXEC);
	assert_int_equal(fd_write_all(fd, start.data, start.size), 0);
	assert_int_equal(ftruncate(fd, 64 * GIB / PAGE_BYTES * sizeof(entries[0])), 0);

	CLEANUP(drop_vec) span_list spans = { 0 };
	VEC_PUSH(&spans, (struct span){ MIB, 101 * MIB });
	struct page_counts counts = pages_count(fd, &spans, 1);
	assert_int_equal(counts.stride, 1);
	assert_int_equal(counts.exclusive, 25 * MIB);

	spans.items[0] = (struct span){ 0, 64 * GIB };
	uint64_t before = bytes_read_so_far();
	assert_int_equal(pages_count(fd, &spans, 1).exclusive, GIB / 4);
	assert_in_range(bytes_read_so_far() - before, 1, MIB);
}

// Sizes are in MiB.
struct state {
	uint64_t time_ms, live, held;
};

static const struct course_case {
	const char *name;
	struct state states[5];
	uint64_t shown_ms;
	enum memory_cause cause;
} course_cases[] = {
	{ "small", { { 10, 5, 5 } }, 10, CAUSE_NONE },
	{ "growing", { { 10, 10, 1 }, { 400, 50, 1 }, { 900, 100, 1 } }, 900, CAUSE_LEAK },
	{ "level", { { 10, 100, 1 }, { 900, 100, 1 } }, 900, CAUSE_LIVE },
	{ "fragmented at the end", { { 10, 100, 1 }, { 50, 2, 99 } }, 50, CAUSE_FRAGMENTATION },
	{ "freeing all at exit",
	  { { 10, 100, 1 }, { 900, 100, 1 }, { 950, 30, 71 }, { 990, 0, 101 } },
	  10,
	  CAUSE_LIVE },
	{ "freeing all, and the allocator gives it back",
	  { { 10, 100, 1 }, { 50, 30, 71 }, { 90, 0, 1 } },
	  10,
	  CAUSE_LIVE },
	{ "fragmented for long, then freeing all",
	  { { 10, 100, 1 }, { 50, 5, 96 }, { 2000, 0, 101 } },
	  50,
	  CAUSE_FRAGMENTATION },
	{ "one block keeps all the rest",
	  { { 10, 100, 1 }, { 50, 0, 101 }, { 2000, 0, 101 } },
	  50,
	  CAUSE_FRAGMENTATION },
};

static void add_course(struct profile *profile, const struct state *states)
{
	int64_t live = 0;
	for (const struct state *at = states; at->time_ms; at++) {
		VEC_PUSH(&profile->memory.readings,
			 (struct memory_reading){
				 .time_ns = at->time_ms * NS_PER_MS,
				 .resident = (at->live + at->held) * MIB,
				 .parts = { [MEMORY_LIVE] = at->live * MIB,
					    [MEMORY_HELD] = at->held * MIB },
				 .malloc_live = at->live * MIB,
				 .from_startup = true,
			 });
		live = (int64_t)(at->live * MIB);
	}
	VEC_PUSH(&profile->processes, (struct profile_process){ 0 });
	VEC_PUSH(&profile->heaps, (struct profile_heap){ .name = PROFILE_DEFAULT_HEAP });
	VEC_PUSH(&profile->sites,
		 (struct profile_site){ .total.allocated = 100 * MIB,
					.total.freed = (int64_t)(100 * MIB) - live });
}

static void drop_course(struct profile *profile)
{
	memory_history_deinit(&profile->memory);
	VEC_FREE(&profile->processes);
	VEC_FREE(&profile->heaps);
	VEC_FREE(&profile->sites);
}

static void test_the_course_of_a_process_gives_its_cause(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(course_cases); i++) {
		const struct course_case *each = &course_cases[i];
		struct profile profile = { 0 };
		add_course(&profile, each->states);
		CLEANUP(memory_accounts_deinit) memory_accounts accounts = { 0 };
		memory_accounts_init(&accounts, &profile, NULL);
		const struct memory_account *account = &accounts.items[0];
		uint64_t shown_ms = account->reading.time_ns / NS_PER_MS;
		if (account->cause != each->cause || shown_ms != each->shown_ms)
			fail_msg("%s: got %s at %d ms", each->name,
				 memory_cause_name(account->cause), (int)shown_ms);
		drop_course(&profile);
	}
}

static void test_a_process_killed_while_growing_is_shown_at_its_death(void **state)
{
	(void)state;
	static const struct {
		uint64_t time_ms, most_resident, shown;
	} kills[] = { { 80, 90, 90 }, { 80, 500, 101 }, { 80, 0, 61 }, { 5000, 90, 61 } };
	for (size_t i = 0; i < ARRAY_SIZE(kills); i++) {
		struct profile profile = { 0 };
		add_course(&profile, (struct state[]){ { 10, 20, 1 }, { 50, 60, 1 }, { 0 } });
		profile.sites.items[0].total.freed = 0;
		VEC_PUSH(&profile.memory.kills,
			 (struct memory_kill){ .time_ns = kills[i].time_ms * NS_PER_MS,
					       .most_resident = kills[i].most_resident * MIB });
		CLEANUP(memory_accounts_deinit) memory_accounts accounts = { 0 };
		memory_accounts_init(&accounts, &profile, NULL);
		assert_int_equal(accounts.items[0].reading.resident, kills[i].shown * MIB);
		drop_course(&profile);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_owners_agree_with_an_array),
		cmocka_unit_test(test_counting_is_exact_when_small_and_bounded_when_vast),
		cmocka_unit_test(test_the_course_of_a_process_gives_its_cause),
		cmocka_unit_test(test_a_process_killed_while_growing_is_shown_at_its_death),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
