#include "heap/config.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define STRINGS(...)                                                             \
	{                                                                        \
		(const char *[]){ __VA_ARGS__ },                                 \
			sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *) \
	}
#define EVERY_4K .sampling_interval_bytes = 4096
#define INTERVAL(value) \
	.heap_sampling_intervals = (uint64_t[]){ value }, .heap_sampling_interval_count = 1

static void test_check_names_the_field_at_fault(void **state)
{
	(void)state;
	const struct {
		const char *field; // NULL if the config is good.
		struct heap_config config;
	} cases[] = {
		{ NULL, { EVERY_4K } },
		{ NULL, { .no_heaps = true } },
		{ NULL, { .heaps = STRINGS("pool"), INTERVAL(1) } },
		{ NULL, { EVERY_4K, .shmem_size_bytes = 8192 } },
		{ NULL, { EVERY_4K, .shmem_size_bytes = 600 * MIB } },
		{ NULL, { EVERY_4K, .process_cmdline = STRINGS("a*"), .no_startup = true } },
		{ "sampling_interval_bytes", { 0 } },
		{ "heap_sampling_intervals",
		  { EVERY_4K, .heaps = STRINGS("a", "b"), INTERVAL(1) } },
		{ "heap_sampling_intervals", { EVERY_4K, .heaps = STRINGS("a"), INTERVAL(0) } },
		{ "shmem_size_bytes", { EVERY_4K, .shmem_size_bytes = 4096 } },
		{ "shmem_size_bytes", { EVERY_4K, .shmem_size_bytes = 3 * MIB } },
		{ "no_startup", { EVERY_4K, .no_startup = true, .no_running = true } },
		{ "process_cmdline", { EVERY_4K, .process_cmdline = STRINGS("a*") } },
		{ "heaps", { EVERY_4K, .heaps = { .count = HEAP_MAX_NAMES + 1 } } },
		{ "exclude_heaps",
		  { EVERY_4K, .exclude_heaps = STRINGS("01234567890123456789012345678901"
						       "01234567890123456789012345678901") } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error *err = heap_config_check(&cases[i].config);
		const char *field = cases[i].field;
		if (!err != !field || (err && strncmp(err->message, field, strlen(field)) != 0))
			fail_msg("case %zu: %s", i, err ? err->message : "accepted");
		error_destroy(err);
	}
}

static void test_heaps_are_chosen_as_heapprofd_chooses(void **state)
{
	(void)state;
	const struct {
		const char *name;
		uint64_t malloc_interval, pool_interval;
		struct heap_config config;
	} cases[] = {
		{ "default", 4096, 0, { EVERY_4K } },
		{ "listed", 0, 4096, { EVERY_4K, .heaps = STRINGS("pool") } },
		{ "all", 4096, 4096, { EVERY_4K, .all_heaps = true } },
		{ "excluded",
		  4096,
		  0,
		  { EVERY_4K, .all_heaps = true, .exclude_heaps = STRINGS("pool") } },
		{ "listed and excluded",
		  0,
		  4096,
		  { EVERY_4K, .heaps = STRINGS("pool"), .exclude_heaps = STRINGS("pool") } },
		{ "own interval",
		  4096,
		  8,
		  { EVERY_4K, .all_heaps = true, .heaps = STRINGS("pool"), INTERVAL(8) } },
		{ "none", 0, 0, { EVERY_4K, .all_heaps = true, .no_heaps = true } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct heap_config *clone = heap_config_clone(&cases[i].config);
		if (heap_config_interval(clone, HEAP_NAME_MALLOC) != cases[i].malloc_interval ||
		    heap_config_interval(clone, "pool") != cases[i].pool_interval)
			fail_msg("%s", cases[i].name);
		heap_config_destroy(clone);
	}
}

static void test_commands_match_as_heapprofd_matches(void **state)
{
	(void)state;
	static const struct {
		const char *pattern, *argument0;
		bool matches;
	} cases[] = {
		{ "foo", "/usr/bin/foo@1.0", true },
		{ "/opt/foo@2", "foo", true },
		{ "foo", "/usr/bin/foobar", false },
		{ "foo", "/a@b/foo", false },
		{ "f?o", "foo", false },
		{ "", "", false },
		{ "fo*", "/usr/bin/foo", true },
		{ "/usr/*", "/usr/bin/foo", true },
		{ "/usr/*", "foo", false },
		{ "usr*", "/usr/bin/foo", false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct heap_config config = { .process_cmdline = { &cases[i].pattern, 1 } };
		if (heap_config_matches_command(&config, cases[i].argument0) != cases[i].matches)
			fail_msg("'%s' against '%s'", cases[i].pattern, cases[i].argument0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_check_names_the_field_at_fault),
		cmocka_unit_test(test_heaps_are_chosen_as_heapprofd_chooses),
		cmocka_unit_test(test_commands_match_as_heapprofd_matches),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
