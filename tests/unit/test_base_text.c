#include "base/clock.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/units.h"

#include <setjmp.h>

#include <cmocka.h>

#define REFUSED UINT64_MAX

struct typed {
	const char *text;
	uint64_t value;
};

static void check_parser(struct error *(*parse)(const char *, uint64_t *),
			 const struct typed *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t value = REFUSED;
		error_destroy(parse(cases[i].text, &value));
		if (value != cases[i].value)
			fail_msg("'%s' gave %llu", cases[i].text, (unsigned long long)value);
	}
}

static void test_sizes_are_read_as_people_type_them(void **state)
{
	(void)state;
	static const struct typed cases[] = {
		{ "4096", 4096 },	 { "4k", 4096 },	 { "4KB", 4096 },
		{ "4 KiB", 4096 },	 { "1.5M", 1536 * KIB }, { " 2g\r\n", 2 * GIB },
		{ "4\xc2\xa0kB", 4096 }, { ".5k", 512 },	 { "", REFUSED },
		{ "k", REFUSED },	 { "-1", REFUSED },	 { "1,5M", REFUSED },
		{ "4 096", REFUSED },	 { "1e3", REFUSED },	 { "0x10", REFUSED },
		{ "1.2.3", REFUSED },	 { "4kk", REFUSED },	 { "99999999999T", REFUSED },
	};
	check_parser(parse_size, cases, ARRAY_SIZE(cases));
}

static void test_times_are_read_as_people_type_them(void **state)
{
	(void)state;
	static const struct typed cases[] = {
		{ "30", 30 * NS_PER_S },
		{ "500ms", 500 * NS_PER_MS },
		{ "2m", 120 * NS_PER_S },
		{ "1h", 3600 * NS_PER_S },
		{ "0.1", 100 * NS_PER_MS },
		{ "1m 30s", 90 * NS_PER_S },
		{ "2 MIN", 120 * NS_PER_S },
		{ "1m30", REFUSED },
		{ "1 000", REFUSED },
		{ "1:30", REFUSED },
		{ "", REFUSED },
		{ "soon", REFUSED },
	};
	check_parser(parse_duration, cases, ARRAY_SIZE(cases));
}

static void test_figures_round_into_the_next_unit(void **state)
{
	(void)state;
	assert_string_equal(format_size(1023).text, "1023 B");
	assert_string_equal(format_size(1536).text, "1.50 KiB");
	assert_string_equal(format_size(MIB - 1).text, "1.00 MiB");
	assert_string_equal(format_size(UINT64_MAX).text, "16.0 EiB");
	assert_string_equal(format_duration(NS_PER_S - 1).text, "1.00 s");
	assert_string_equal(format_duration(125 * NS_PER_S).text, "2m 05s");
	assert_string_equal(format_count(1234567).text, "1,234,567");
}

static void test_outside_text_stays_text(void **state)
{
	(void)state;
	CLEANUP(buf_deinit) struct buf out = { 0 };
	const char name[] = "\033[2J\xc3\xa9\xc2\x9b\xff\n";
	text_append_printable(&out, name, strlen(name));
	assert_string_equal(buf_text(&out), "\\x1b[2J\xc3\xa9\\xc2\\x9b\\xff\\x0a");
	out.size = 0;
	text_append_shell_word(&out, "it's $(here)");
	assert_string_equal(buf_text(&out), "'it'\\''s $(here)'");
}

static void test_stat_survives_a_name_that_looks_like_fields(void **state)
{
	(void)state;
	struct proc_stat stat;
	assert_true(proc_parse_stat(
		"7 (a) R 1 (b) S 5 6 6 0 -1 2097152 0 0 0 0 100 100 0 0 20 0 3 0 99", &stat));
	assert_string_equal(stat.comm, "a) R 1 (b");
	assert_int_equal(stat.ppid, 5);
	assert_true(stat.is_kernel_thread);
	assert_int_equal(stat.thread_count, 3);
	assert_int_equal(stat.start_ticks, 99);
	assert_false(proc_parse_stat("7 (cut) S 5 6", &stat));
	assert_int_equal(proc_field_number("Name:\tVmSwap: 9\nVmSwap:\t  12 kB\n", "VmSwap", 0),
			 12);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sizes_are_read_as_people_type_them),
		cmocka_unit_test(test_times_are_read_as_people_type_them),
		cmocka_unit_test(test_figures_round_into_the_next_unit),
		cmocka_unit_test(test_outside_text_stays_text),
		cmocka_unit_test(test_stat_survives_a_name_that_looks_like_fields),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
