// What is decided before a sample is taken: events, CPUs, rings, scope and kernel symbols.
#include "base/file.h"
#include "cpu/kallsyms.h"
#include "cpu/open.h"
#include "cpu/plan.h"
#include "cpu/pmu.h"
#include "cpu/probe.h"
#include "cpu/rings.h"
#include "cpu/scope.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static void expect_error(struct error *err, const char *words)
{
	assert_non_null(err);
	if (err && !strstr(err->message, words) && !(err->hint && strstr(err->hint, words)))
		fail_msg("'%s' is not in '%s'", words, err->message);
	error_destroy(err);
}

static void test_event_names_are_perfs(void **state)
{
	(void)state;
	static const struct {
		const char *text, *name;
		uint64_t config;
		uint32_t type;
		bool no_kernel, no_user;
	} cases[] = {
		{ "cpu-clock", "cpu-clock", 0, PERF_TYPE_SOFTWARE, false, false },
		{ "faults:u", "page-faults", 2, PERF_TYPE_SOFTWARE, true, false },
		{ "cs:k", "context-switches", 3, PERF_TYPE_SOFTWARE, false, true },
		{ "cycles:ppp", "cycles", 0, PERF_TYPE_HARDWARE, false, false },
		{ "branch-misses:uk", "branch-misses", 5, PERF_TYPE_HARDWARE, false, false },
		{ "LLC-store-misses", "LLC-store-misses", 0x10102, PERF_TYPE_HW_CACHE, false,
		  false },
		{ "r01c2:u", "r01c2", 0x1c2, PERF_TYPE_RAW, true, false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(cpu_event_deinit) struct cpu_event event = { 0 };
		struct perf_event_attr attr = { 0 };
		assert_null(cpu_event_parse(cases[i].text, &event));
		assert_null(cpu_event_resolve(&event, &attr));
		CLEANUP(drop_free) char *name = cpu_event_name(&event);
		assert_string_equal(name, cases[i].name);
		if (attr.type != cases[i].type || attr.config != cases[i].config ||
		    attr.exclude_kernel != cases[i].no_kernel ||
		    attr.exclude_user != cases[i].no_user)
			fail_msg("%s is resolved wrongly", cases[i].text);
	}
}

static void test_bad_event_name_is_explained_and_changes_nothing(void **state)
{
	(void)state;
	CLEANUP(cpu_event_deinit) struct cpu_event event = { 0 };
	assert_null(cpu_event_parse("sched/sched_switch", &event));
	expect_error(cpu_event_parse("page-fault", &event), "did you mean page-faults?");
	expect_error(cpu_event_parse("cycels:u", &event), "no event named 'cycels'");
	expect_error(cpu_event_parse("", &event), "any machine has cpu-clock");
	expect_error(cpu_event_parse("cycles:x", &event), "'x' is not a modifier");
	expect_error(cpu_event_parse("cycles,faults", &event), "more than one event");
	expect_error(cpu_event_parse("nosuch/event=1/", &event), "no PMU named 'nosuch'");
	assert_string_equal(event.tracepoint, "sched:sched_switch");
}

static void test_pmu_format_scatters_bits(void **state)
{
	(void)state;
	uint64_t config[3] = { 0xff00 };
	assert_true(pmu_apply_format("config:0-7,32-35", 0x3c1, config));
	assert_true(pmu_apply_format("config1:63", 1, config));
	assert_int_equal(config[0], 0x30000ffc1);
	assert_int_equal(config[1], UINT64_C(1) << 63);
	assert_false(pmu_apply_format("config:0-7", 0x100, config));
	assert_false(pmu_apply_format("config:60-64", 1, config));
	assert_false(pmu_apply_format("other:0", 1, config));
}

static void test_cpu_list(void **state)
{
	(void)state;
	CLEANUP(drop_vec) cpu_list cpus = { 0 };
	assert_true(cpu_list_parse("0-2,8\n", &cpus));
	assert_int_equal(cpus.count, 4);
	assert_memory_equal(cpus.items, ((uint32_t[]){ 0, 1, 2, 8 }), 16);
	static const char *const bad[] = { "", "3-1", "0-99999999", "1,1", "1x", "1," };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		cpus.count = 0;
		assert_false(cpu_list_parse(bad[i], &cpus));
	}
}

static void test_refusal_names_the_remedy_that_fits(void **state)
{
	(void)state;
	struct error *err = perf_refusal(EACCES, (struct perf_rules){ .paranoid = 4 });
	assert_true(cpu_error_is_refusal(err));
	expect_error(err, "sysctl kernel.perf_event_paranoid=2");
	expect_error(perf_refusal(EPERM, (struct perf_rules){ 4, true }), "--cap-add PERFMON");
	expect_error(perf_refusal(EACCES, (struct perf_rules){ 2, false }), "SELinux");
	expect_error(perf_refusal(ENOSYS, (struct perf_rules){ 2, false }), "CONFIG_PERF_EVENTS");
}

static void test_stack_copy_fits_the_ring(void **state)
{
	(void)state;
	CLEANUP(cpu_config_deinit) struct cpu_config config;
	cpu_config_init(&config);
	struct cpu_plan plan = { .config = &config, .frequency = 999, .fixed_period = 1001001 };
	plan.attrs[0].sample_type = PERF_SAMPLE_STACK_USER;
	static const uint64_t cases[][2] = { { 4 * MIB, 62 * KIB },
					     { 2 * MIB, 32 * KIB },
					     { 512 * KIB, 32 * KIB },
					     { 4 * KIB, 512 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cpu_plan_fit_ring(&plan, cases[i][0]);
		assert_int_equal(plan.attrs[0].sample_stack_user, cases[i][1]);
	}
}

static enum cpu_verdict judge(struct cpu_scope *scope, pid_t pid, const char *argument0)
{
	CLEANUP(cpu_identity_deinit) struct cpu_identity identity = { .pid = pid, .comm = "comm" };
	identity.is_kernel_thread = !argument0;
	if (argument0)
		buf_append(&identity.cmdline, argument0, strlen(argument0) + 1);
	return cpu_scope_judge(scope, &identity, false);
}

static void test_scope_follows_perfettos_order(void **state)
{
	(void)state;
	CLEANUP(cpu_config_deinit) struct cpu_config config;
	cpu_config_init(&config);
	config.kernel_frames = CPU_KERNEL_FRAMES_ON;
	cpu_strings_add(&config.scope.target_cmdlines, "serv?r*");
	cpu_strings_add(&config.scope.target_cmdlines, "/opt/*/tool");
	cpu_strings_add(&config.scope.exclude_cmdlines, "*-test");
	cpu_pids_add(&config.scope.target_pids, 2);
	cpu_pids_add(&config.scope.exclude_pids, 13);
	config.scope.process_shard_count = 100;
	config.scope.additional_cmdline_count = 1;
	static const struct {
		const char *argument0;
		pid_t pid;
		enum cpu_verdict verdict;
	} cases[] = {
		{ "/usr/bin/server@1", 1, CPU_TARGETED },
		{ "/opt/a/b/tool", 1, CPU_TARGETED },
		{ "server-test", 2, CPU_REJECTED },
		{ "server", 13, CPU_REJECTED },
		{ "in-the-shard", 107, CPU_ADMITTED },
		{ NULL, 2, CPU_TARGETED },
		{ NULL, 3, CPU_REJECTED },
		{ "first-other", 4, CPU_ADMITTED },
		{ "/server/tool", 5, CPU_REJECTED },
		{ "first-other", 6, CPU_ADMITTED },
	};
	CLEANUP(cpu_scope_deinit) struct cpu_scope scope;
	cpu_scope_init(&scope, &config, 7);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (judge(&scope, cases[i].pid, cases[i].argument0) != cases[i].verdict)
			fail_msg("row %zu is judged wrongly", i);
	}
}

static void test_record_admits_all_but_kernel_threads(void **state)
{
	(void)state;
	CLEANUP(cpu_config_deinit) struct cpu_config config;
	cpu_config_init(&config);
	CLEANUP(cpu_scope_deinit) struct cpu_scope scope;
	cpu_scope_init(&scope, &config, 0);
	assert_int_equal(judge(&scope, 9, "any"), CPU_ADMITTED);
	assert_int_equal(judge(&scope, 9, NULL), CPU_REJECTED);
	cpu_strings_add(&config.scope.target_names, "other");
	assert_int_equal(judge(&scope, 9, "any"), CPU_REJECTED);
	cpu_strings_add(&config.scope.target_names, "comm");
	assert_int_equal(judge(&scope, 9, "any"), CPU_TARGETED);
}

static struct kallsyms *kallsyms_from(const char *cache_folder, const char *text)
{
	CLEANUP(drop_fd) int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
	CLEANUP(drop_free) char *path = xasprintf("/proc/self/fd/%d", fd);
	return kallsyms_open(path, cache_folder);
}

static void test_kallsyms_names_code_and_never_guesses(void **state)
{
	(void)state;
	struct kallsyms *symbols = kallsyms_from(NULL, "0000000000000000 A per_cpu_start\n"
						       "ffffffff81000000 T first\n"
						       "ffffffff81000000 T _alias\n"
						       "ffffffff81000100 t second\n"
						       "ffffffff81000200 D data\n"
						       "ffffffffc0002000 t late\t[module]\n"
						       "ffffffffc0001000 t early\t[module]\n");
	assert_true(kallsyms_has_addresses(symbols));
	assert_string_equal(kallsyms_find(symbols, 0xffffffff810000ff), "first");
	assert_string_equal(kallsyms_find(symbols, 0xffffffff81000100), "second");
	assert_null(kallsyms_find(symbols, 0xffffffff81000208));
	assert_string_equal(kallsyms_find(symbols, 0xffffffffc0001008), "early");
	assert_string_equal(kallsyms_find(symbols, 0xffffffffc0002008), "late");
	assert_null(kallsyms_find(symbols, 0xffffffffc1000000));
	assert_null(kallsyms_find(symbols, 0x1000));
	kallsyms_close(symbols);

	symbols = kallsyms_from(NULL, "0000000000000000 T hidden\n");
	assert_false(kallsyms_has_addresses(symbols));
	assert_null(kallsyms_find(symbols, 0xffffffff81000000));
	kallsyms_close(symbols);
}

static void expect_name(const char *folder, const char *list, uint64_t address, const char *name)
{
	struct kallsyms *symbols = kallsyms_from(folder, list);
	assert_string_equal(kallsyms_find(symbols, address) ?: "", name);
	kallsyms_close(symbols);
}

static void test_kallsyms_cache_serves_only_the_same_kernel_and_user(void **state)
{
	(void)state;
	char folder[] = "/tmp/cairn-XXXXXX";
	assert_non_null(mkdtemp(folder));
	CLEANUP(drop_free) char *file = xasprintf("%s/kernel-symbols-1.%u", folder, geteuid());
	const char *changed = "1000 T start\n1100 T new\n1200 D end\n9000 t loaded\t[m]\n";
	expect_name(folder, "1000 T start\n1100 T old\n1200 D end\n9000 t gone\t[m]\n", 0x1108,
		    "old");
	expect_name(folder, changed, 0x1108, "old");
	expect_name(folder, changed, 0x9008, "loaded");
	expect_name(folder, "0000 T start\n0000 T hidden\n", 0x1108, "");
	assert_int_equal(chmod(file, 0644), 0);
	expect_name(folder, changed, 0x1108, "new");
	expect_name(folder, "1008 T start\n1100 T moved\n1200 D end\n", 0x1108, "moved");
	assert_int_equal(truncate(file, 100), 0);
	expect_name(folder, "1008 T start\n1100 T again\n1200 D end\n", 0x1108, "again");
	assert_int_equal(unlink(file), 0);
	assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_event_names_are_perfs),
		cmocka_unit_test(test_bad_event_name_is_explained_and_changes_nothing),
		cmocka_unit_test(test_pmu_format_scatters_bits),
		cmocka_unit_test(test_cpu_list),
		cmocka_unit_test(test_refusal_names_the_remedy_that_fits),
		cmocka_unit_test(test_stack_copy_fits_the_ring),
		cmocka_unit_test(test_scope_follows_perfettos_order),
		cmocka_unit_test(test_record_admits_all_but_kernel_threads),
		cmocka_unit_test(test_kallsyms_names_code_and_never_guesses),
		cmocka_unit_test(test_kallsyms_cache_serves_only_the_same_kernel_and_user),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
