#include "base/buf.h"
#include "recording/config.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SOURCE(name, body) "data_sources { config { name: '" name "'\n" body " } }\n"
// The fields start on line 3.
#define HEAP(fields) SOURCE("android.heapprofd", "heapprofd_config {\n" fields "\n}")
#define CPU(fields) SOURCE("linux.perf", "perf_event_config {\n" fields "\n}")
#define INTERVAL "sampling_interval_bytes: 4096 "

static struct buf said;

static void note(struct error *err)
{
	buf_printf(&said, "%s\n%s\n", err->message, err->hint ?: "");
	error_destroy(err);
}

static bool parse_bytes(const void *bytes, size_t size, struct config_trace *trace)
{
	buf_deinit(&said);
	struct error *err = config_trace_parse("f", bytes, size, note, trace);
	if (!err)
		return true;
	note(err);
	return false;
}

static struct config_trace parse(const char *text)
{
	struct config_trace trace;
	if (!parse_bytes(text, strlen(text), &trace))
		fail_msg("%s\nwas refused: %s", text, buf_text(&said));
	return trace;
}

static void assert_said(const char *text, const char *expected)
{
	if (!strstr(buf_text(&said), expected))
		fail_msg("%s\nshould give: %s\nbut gave: %s", text, expected, buf_text(&said));
}

static void test_text_is_read_as_people_write_it(void **state)
{
	(void)state;
	static const char *const spellings[] = {
		HEAP(INTERVAL "pid: 7 pid: 10 process_cmdline: \"caf\u00e9\" block_client: true"),
		HEAP("sampling_interval_bytes 0x1000, pid [7, 010,]; process_cmdline "
		     "'caf\\u00e9',\r\n"
		     "block_client:True"),
		"\xef\xbb\xbf# one }\r" HEAP(INTERVAL
					     "// two {\r\n pid: 7 /* pid: 8\n*/ pid:+10\n"
					     "process_cmdline: 'c' \"\\x61f\" '\\303\\251'\n"
					     "block_client: 1 # no newline") "\x1a",
		"data_sources: [ < config: < heapprofd_config: { "
		"sampling_interval_bytes:\u00a04096\n"
		"pid:[7] pid:[] pid:10 process_cmdline:['caf\u00e9'] block_client:t },\n"
		"name: 'android.heapprofd' [com.example/x.y] { a: [1, -2.5e3] } > > ]",
	};
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		struct config_trace trace = parse(spellings[i]);
		const struct heap_config *heap = trace.sources[0].heap;
		assert_string_equal(buf_text(&said), "");
		assert_int_equal(heap->sampling_interval_bytes, 4096);
		assert_int_equal(heap->pid_count, 2);
		assert_memory_equal(heap->pids, ((pid_t[]){ 7, 10 }), 2 * sizeof(pid_t));
		assert_string_equal(heap->process_cmdline.items[0], "caf\u00e9");
		assert_true(heap->block_client);
		config_trace_deinit(&trace);
	}
}

static void test_errors_give_the_place_the_field_and_the_reason(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "", "f has no data source for cairn" },
		{ SOURCE("perfetto.metatrace", ""), "f has no data source for cairn" },
		{ "\r\n\r\n  data_sources {", "f:3:16: this '{' is never closed" },
		{ "duration_ms: 1 }", "f:1:16: expected a field name, but found '}'" },
		{ "duration_ms:", "f:1:13: expected a whole number for duration_ms, but the file" },
		{ "duration_ms: 10s", "f:1:14: expected a whole number for duration_ms" },
		{ "duration_ms: 10,000", "f:1:17: expected a field name, but found '000'" },
		{ "duration_ms: -1", "from 0 to 4294967295" },
		{ "duration_ms: 4294967296", "from 0 to 4294967295" },
		{ "duration_ms: 1\nduration_ms: 2", "f:2:1: duration_ms is given twice" },
		{ "duration_ms = 1", "f:1:13: unexpected '='" },
		{ "output_path: '\u00e9\u00e9' ?", "f:1:19: unexpected '?'" },
		{ "output_path: \u201cx\u201d", "f:1:14: unexpected curly quote" },
		{ "output_path: 'x\n'", "f:1:14: this string has no closing '" },
		{ "output_path: 'a\\0'", "f:1:14: a string cannot hold a zero byte" },
		{ "output_path: x", "f:1:14: expected a string in quotes for output_path" },
		{ "/* buffers {}", "f:1:1: this comment is never closed" },
		{ "buffers: 5", "f:1:10: expected '{' after buffers" },
		{ "\n data_sources { }", "f:2:2: data_sources: each needs a config with a name" },
		{ HEAP("all: yes"), "f:3:6: expected true or false for all" },
		{ HEAP("all: true"), "f:2:1: heapprofd_config: sampling_interval_bytes" },
		{ HEAP(INTERVAL "\n  pid: 0"), "f:4:3: heapprofd_config: pid: 0 is not a process" },
		{ HEAP(INTERVAL "\nshmem_size_bytes: 10000"),
		  "f:4:1: heapprofd_config: shmem_size" },
		{ HEAP(INTERVAL "\nno_startup: true no_running: true"), "no_running" },
		{ HEAP(INTERVAL "\nprocess_cmdline: 'a*'"),
		  "f:4:1: heapprofd_config: process_cmd" },
		{ HEAP(INTERVAL "heaps: ['a', 'b']\nheap_sampling_intervals: 1"),
		  "f:4:1: heapprofd_config: heap_sampling_intervals" },
		{ CPU("timebase { counter: CYCLES }"), "HW_CPU_CYCLES" },
		{ CPU("timebase {\n counter: 99 }"),
		  "f:4:2: perf_event_config: timebase: counter" },
		{ CPU("timebase { period: 1 frequency: 1 }"), "only one of frequency, period" },
		{ CPU("timebase { counter: 1 raw_event {} }"), "only one of counter, tracepoint" },
		{ CPU("timebase { raw_event { type: 0 pmu_name: 'cpu' } }"), "type or pmu_name" },
		{ CPU("timebase { modifiers: 4 }"),
		  "f:3:12: perf_event_config: timebase: modifiers" },
		{ CPU("followers { name: 'x' }"),
		  "f:3:1: perf_event_config: followers: each needs" },
		{ CPU("ring_buffer_pages: 3"), "f:3:1: perf_event_config: ring_buffer_pages" },
		{ CPU("callstack_sampling { user_frames: 9 }"),
		  "f:3:22: perf_event_config: user_fr" },
		{ CPU("callstack_sampling {} timebase { poll_period_ms: 5 }"), "poll_period_ms" },
		{ CPU("target_pid: -1"), "f:3:1: perf_event_config: target_pid: -1 is not" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct config_trace trace;
		if (parse_bytes(cases[i][0], strlen(cases[i][0]), &trace))
			fail_msg("%s\nwas accepted", cases[i][0]);
		assert_said(cases[i][0], cases[i][1]);
	}
}

static void test_what_is_skipped_draws_a_warning(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ HEAP(INTERVAL "\ndump_at_mux: true"),
		  "f:4:1: skipping the unknown field dump_at_mux\ndid you mean dump_at_max?" },
		{ "duration: 5 " CPU(""), "did you mean duration_ms?" },
		{ HEAP(INTERVAL "pid: 1\nall: true"),
		  "f:4:1: heapprofd_config: all: selects every" },
		{ CPU("target_installed_by: 'x'"), "no effect outside Android" },
		{ CPU("target_pid: 1 callstack_sampling { scope {} }"), "scope: replaces" },
		{ SOURCE("linux.perf", "heapprofd_config {}"), "f:2:1: heapprofd_config: has no" },
		{ "trigger_config { trigger_mode: START_TRACING }" CPU(""),
		  "triggers need traced" },
		{ SOURCE("linux.ftrace", "ftrace_config { ftrace_events: 'a\\.b' }") CPU(""),
		  "skipping the data source 'linux.ftrace'" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct config_trace trace = parse(cases[i][0]);
		assert_said(cases[i][0], cases[i][1]);
		assert_null(strstr(buf_text(&said), "ftrace_config"));
		assert_int_equal(trace.source_count, 1);
		config_trace_deinit(&trace);
	}
}

static void test_cpu_defaults_are_those_of_perfetto(void **state)
{
	(void)state;
	struct config_trace trace = parse(SOURCE("linux.perf", ""));
	const struct cpu_config *cpu = trace.sources[0].cpu;
	assert_int_equal(cpu->frequency, 10);
	assert_int_equal(cpu->timebase.counter, CPU_COUNTER_CPU_CLOCK);
	assert_false(cpu->callstacks || cpu->kernel_frames || trace.sources[0].has_targets);
	config_trace_deinit(&trace);
}

static void test_legacy_cpu_fields_yield_to_their_successors(void **state)
{
	(void)state;
#define LEGACY "all_cpus: true sampling_frequency: 50 target_pid: 5 kernel_frames: true "
	struct config_trace trace =
		parse(CPU(LEGACY) CPU(LEGACY "timebase { frequency: 70 } "
					     "callstack_sampling { scope { exclude_pid: 6 } }"));
	const struct cpu_config *old = trace.sources[0].cpu, *new = trace.sources[1].cpu;
	assert_true(old->callstacks && old->kernel_frames == CPU_KERNEL_FRAMES_ON);
	assert_int_equal(old->frequency, 50);
	assert_int_equal(old->scope.target_pids.items[0], 5);
	assert_int_equal(new->frequency, 70);
	assert_int_equal(new->scope.target_pids.count, 0);
	assert_int_equal(new->scope.exclude_pids.items[0], 6);
	config_trace_deinit(&trace);
}

static void test_binary_is_read_and_unknown_fields_are_skipped(void **state)
{
	(void)state;
	static const char binary[] = "\x0a\x02\x08\x40"		 // buffers { size_kb: 64 }
				     "\x12\x16\x0a\x14"		 // data_sources { config {
				     "\x0a\x0alinux.perf"	 // name
				     "\xfa\x06\x05\x18\x08"	 // perf_event_config { ring pages
				     "\xf8\x07\x01"		 // field 127 } } }
				     "\x18\xe8\x07\xf8\x07\x01"; // duration_ms, field 127
	struct config_trace trace;
	assert_true(parse_bytes(binary, sizeof(binary) - 1, &trace));
	assert_int_equal(trace.duration_ms, 1000);
	assert_int_equal(trace.sources[0].cpu->ring_pages, 8);
	config_trace_deinit(&trace);

	assert_false(parse_bytes(binary, 20, &trace));
	assert_said("a cut binary config", "neither text nor a whole binary TraceConfig");
}

static void test_utf16_is_read(void **state)
{
	(void)state;
	static const uint16_t text[] =
		u"\ufeffduration_ms: 5 data_sources { config { name: 'linux.perf' } }";
	struct config_trace trace;
	assert_true(parse_bytes(text, sizeof(text) - sizeof(*text), &trace));
	assert_int_equal(trace.duration_ms, 5);
	config_trace_deinit(&trace);
}

static void test_limits_are_enforced(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "a {", "braces nest more than 64 deep" },
		{ CPU(""), "there are more than 64 data sources" },
	};
	struct config_trace trace;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(buf_deinit) struct buf text = { 0 };
		for (int copies = 0; copies < 65; copies++)
			buf_puts(&text, cases[i][0]);
		assert_false(parse_bytes(text.data, text.size, &trace));
		assert_said(cases[i][0], cases[i][1]);
	}
	note(config_trace_load("/dev/zero", note, &trace));
	assert_said("/dev/zero", "larger than a config may be, 4 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_text_is_read_as_people_write_it),
		cmocka_unit_test(test_errors_give_the_place_the_field_and_the_reason),
		cmocka_unit_test(test_what_is_skipped_draws_a_warning),
		cmocka_unit_test(test_cpu_defaults_are_those_of_perfetto),
		cmocka_unit_test(test_legacy_cpu_fields_yield_to_their_successors),
		cmocka_unit_test(test_binary_is_read_and_unknown_fields_are_skipped),
		cmocka_unit_test(test_utf16_is_read),
		cmocka_unit_test(test_limits_are_enforced),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
