#include "cpu/rings.h"

#include "base/file.h"
#include "base/text.h"
#include "cpu/open.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define CPU_FOLDER "/sys/devices/system/cpu"
#define MAX_LIST_BYTES (64 * KIB)
#define DEFAULT_RING_BYTES (4 * MIB)
// On a large machine the default is halved until all rings fit into this, down to the least.
#define DEFAULT_TOTAL_BYTES (128 * MIB)
#define LEAST_DEFAULT_BYTES (512 * KIB)

bool cpu_list_parse(const char *text, cpu_list *cpus)
{
	for (;;) {
		char *end;
		unsigned long first = strtoul(text, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
		if (end == text || first > last || last >= CPU_MAX_CPUS ||
		    (cpus->count && first <= VEC_LAST(cpus)))
			return false;
		for (unsigned long cpu = first; cpu <= last; cpu++)
			VEC_PUSH(cpus, (uint32_t)cpu);
		if (*end != ',')
			return !*end || *end == '\n';
		text = end + 1;
	}
}

static void list_online(cpu_list *cpus)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (!file_read(CPU_FOLDER "/online", MAX_LIST_BYTES, &text) &&
	    cpu_list_parse(text.data, cpus))
		return;
	cpus->count = 0;
	for (long cpu = 0, count = sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++)
		VEC_PUSH(cpus, (uint32_t)cpu);
}

// An ARM CPU's id, as Perfetto writes it: implementer, part, variant and revision in hexadecimal.
static bool has_cpuid(uint32_t cpu, const struct cpu_strings *prefixes)
{
	CLEANUP(drop_free)
	char *path = xasprintf(CPU_FOLDER "/cpu%u/regs/identification/midr_el1", cpu);
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (file_read(path, MAX_LIST_BYTES, &text))
		return false;
	unsigned midr = (unsigned)strtoull(text.data, NULL, 16);
	CLEANUP(drop_free)
	char *id = xasprintf("%x-%x-%x-%x", midr >> 24, midr >> 4 & 0xfff, midr >> 20 & 0xf,
			     midr & 0xf);
	for (size_t i = 0; i < prefixes->count; i++) {
		if (text_starts_with(id, prefixes->items[i]))
			return true;
	}
	return false;
}

static bool is_wanted(const struct cpu_config *config, uint32_t cpu)
{
	bool wanted = !config->target_cpu_count;
	for (size_t i = 0; i < config->target_cpu_count; i++)
		wanted |= config->target_cpus[i] == cpu;
	return wanted && (!config->cpuids.count || has_cpuid(cpu, &config->cpuids));
}

static struct error *select_cpus(const struct cpu_config *config, cpu_list *cpus)
{
	CLEANUP(drop_vec) cpu_list online = { 0 };
	list_online(&online);
	VEC_EACH(cpu, &online) {
		if (is_wanted(config, *cpu))
			VEC_PUSH(cpus, *cpu);
	}
	if (cpus->count)
		return NULL;
	if (config->cpuids.count)
		return error_hint(error_create("cpuid: no CPU has such an id"),
				  "only ARM processors have these ids; use target_cpu");
	return error_hint(error_create("target_cpu: none of these CPUs is online"),
			  CPU_FOLDER "/online lists those that are");
}

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

// Returns NULL also if only the mapping failed, with *map_errnum set.
static struct error *open_ring(uint32_t cpu, size_t size, clockid_t clock, perf_rings *rings,
			       int *map_errnum)
{
	struct perf_event_attr attr = perf_dummy_attr();
	attr.use_clockid = 1;
	attr.clockid = clock;
	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)(size / 4);
	CLEANUP(drop_fd) int fd = perf_open(&attr, 0, (int)cpu, -1);
	if (fd < 0)
		return perf_open_error(errno, NULL, &attr, 0);
	uint8_t *area = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (area == MAP_FAILED) {
		*map_errnum = errno;
		return NULL;
	}
	VEC_PUSH(rings, (struct perf_ring){ .control = (struct perf_event_mmap_page *)area,
					    .data = area + page_size(),
					    .size = size,
					    .fd = take_fd(&fd),
					    .cpu = cpu });
	return NULL;
}

static size_t default_size(size_t cpu_count)
{
	size_t size = DEFAULT_RING_BYTES;
	while (size > LEAST_DEFAULT_BYTES && size * cpu_count > DEFAULT_TOTAL_BYTES)
		size /= 2;
	return size;
}

struct error *perf_rings_hint(struct error *err)
{
	return error_hint(err, "raise the limit on locked memory with `ulimit -l`, or with: sudo "
			       "sysctl kernel.perf_event_mlock_kb=4100");
}

static struct error *open_rings(const cpu_list *cpus, size_t size, clockid_t clock, bool lenient,
				perf_rings *rings, int *map_errnum)
{
	struct error *err = NULL;
	for (size_t i = 0; (!err || lenient) && !*map_errnum && i < cpus->count; i++) {
		error_destroy(err);
		err = open_ring(cpus->items[i], size, clock, rings, map_errnum);
	}
	if (lenient && rings->count)
		error_destroy(take_ptr(&err));
	return err;
}

struct error *perf_rings_open(const struct cpu_config *config, clockid_t clock, perf_rings *rings)
{
	CLEANUP(drop_vec) cpu_list cpus = { 0 };
	struct error *err = select_cpus(config, &cpus);
	size_t pages = config->poll_period_ms ? 1 : config->ring_pages;
	size_t size = pages ? pages * page_size() : default_size(cpus.count);
	int errnum = 0;
	for (; !err && size >= page_size(); size /= 2) {
		errnum = 0;
		err = open_rings(&cpus, size, clock, config->ignore_open_failure, rings, &errnum);
		if (!err && !errnum)
			return NULL;
		perf_rings_close(rings);
	}
	if (err)
		return err;
	return perf_rings_hint(error_from_errno(errnum, "cannot lock memory for CPU samples"));
}

void perf_rings_close(perf_rings *rings)
{
	VEC_EACH(ring, rings) {
		munmap(ring->control, page_size() + ring->size);
		close(ring->fd);
	}
	VEC_FREE(rings);
}
