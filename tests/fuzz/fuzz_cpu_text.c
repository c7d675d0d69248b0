// The text that the CPU source reads: event names, PMU formats, CPU lists and kallsyms.
#include "base/file.h"
#include "cpu/kallsyms.h"
#include "cpu/pmu.h"
#include "cpu/rings.h"

#include <sys/mman.h>

static void read_as_kallsyms(const uint8_t *data, size_t size)
{
	CLEANUP(drop_fd) int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	fd_write_all(fd, data, size);
	CLEANUP(drop_free) char *path = xasprintf("/proc/self/fd/%d", fd);
	struct kallsyms *symbols = kallsyms_open(path, NULL);
	for (uint64_t address = 0x10; address; address <<= 4) {
		const char *name = kallsyms_find(symbols, address);
		if (name && !name[0])
			abort();
	}
	kallsyms_close(symbols);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(drop_free) char *text = xstrndup(size ? (const char *)data : "", size);
	CLEANUP(cpu_event_deinit) struct cpu_event event = { 0 };
	error_destroy(cpu_event_parse(text, &event));
	uint64_t config[3] = { 0 };
	pmu_apply_format(text, size, config);
	CLEANUP(drop_vec) cpu_list cpus = { 0 };
	cpu_list_parse(text, &cpus);
	read_as_kallsyms(data, size);
	return 0;
}
