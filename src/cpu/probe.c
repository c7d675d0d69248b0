#include "cpu/probe.h"

#include "base/file.h"
#include "base/proc.h"
#include "base/units.h"
#include "cpu/kallsyms.h"
#include "cpu/open.h"
#include "cpu/rings.h"

#include <errno.h>
#include <sched.h>

// Sixteen samples.
#define ENOUGH_RING_BYTES (512 * KIB)

static struct error *try_event(const struct cpu_event *event, bool in_kernel, pid_t task)
{
	struct perf_event_attr attr = perf_dummy_attr();
	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.sample_period = 1000000;
	attr.exclude_kernel = !in_kernel;
	struct error *err = event ? cpu_event_resolve(event, &attr) : NULL;
	if (err)
		return err;
	int cpu = task == PERF_ALL_TASKS ? MAX(sched_getcpu(), 0) : PERF_ANY_CPU;
	CLEANUP(drop_fd) int fd = perf_open(&attr, task, cpu, -1);
	return fd < 0 ? perf_open_error(errno, event, &attr, task) : NULL;
}

struct error *cpu_probe_own(const struct cpu_event *event)
{
	return try_event(event, false, 0);
}

struct error *cpu_probe_process(pid_t pid)
{
	return try_event(NULL, false, pid);
}

struct error *cpu_probe_kernel(void)
{
	return try_event(NULL, true, 0);
}

struct error *cpu_probe_all(void)
{
	return try_event(NULL, false, PERF_ALL_TASKS);
}

struct error *cpu_probe_kernel_symbols(void)
{
	struct kallsyms *symbols = kallsyms_open(KALLSYMS_PATH, NULL);
	bool usable = kallsyms_has_addresses(symbols);
	kallsyms_close(symbols);
	if (usable)
		return NULL;
	struct error *err = error_create(KALLSYMS_PATH " does not show the kernel's addresses");
	long restriction = proc_read_setting("kernel/kptr_restrict", 0);
	if (restriction > 1)
		return error_hint(err,
				  "kernel.kptr_restrict is %ld; to show them to root: sudo "
				  "sysctl kernel.kptr_restrict=1",
				  restriction);
	return error_hint(err, "run as root, or: sudo sysctl kernel.kptr_restrict=0 "
			       "kernel.perf_event_paranoid=1");
}

struct error *cpu_probe_locked_memory(uint64_t *ring_bytes)
{
	const struct cpu_config all_cpus = { 0 };
	CLEANUP(perf_rings_close) perf_rings rings = { 0 };
	struct error *err = perf_rings_open(&all_cpus, CLOCK_MONOTONIC_RAW, &rings);
	*ring_bytes = rings.count ? rings.items[0].size : 0;
	if (err || *ring_bytes >= ENOUGH_RING_BYTES)
		return err;
	return perf_rings_hint(error_create("only %s can be locked for each CPU, so samples may be "
					    "lost",
					    format_size(*ring_bytes).text));
}
