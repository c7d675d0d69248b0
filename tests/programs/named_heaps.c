// Reports blocks of two heaps of its own, and prints what the callbacks and calls tell it.
#include "program.h"

#include <cairn.h>
#include <string.h>
#include <sys/wait.h>

// If set, it fills a heap for each line of input.
#ifndef SERVE
#define SERVE 0
#endif

static void on_enable(void *name, const AHeapProfileEnableCallbackInfo *info)
{
	dprintf(STDOUT_FILENO, "enabled %s %llu\n", (const char *)name,
		(unsigned long long)AHeapProfileEnableCallbackInfo_getSamplingInterval(info));
}

static void on_disable(void *name, const AHeapProfileDisableCallbackInfo *info)
{
	(void)info;
	dprintf(STDOUT_FILENO, "disabled %s\n", (const char *)name);
}

static uint32_t add_heap(const char *name)
{
	AHeapInfo *info = AHeapInfo_create(name);
	info = AHeapInfo_setEnabledCallback(info, on_enable, (void *)name);
	info = AHeapInfo_setDisabledCallback(info, on_disable, (void *)name);
	uint32_t id = AHeapProfile_registerHeap(info);
	CHECK(!AHeapInfo_setEnabledCallback(info, on_enable, NULL));
	return id;
}

// Ids are any numbers, and the two heaps use the same ones.
static NOINLINE void fill(uint32_t heap, uint64_t first, uint64_t count, uint64_t size)
{
	for (uint64_t id = first; id < first + count; id++)
		AHeapProfile_reportAllocation(heap, id, size);
	KEEP(0);
}

static NOINLINE void sample_itself(uint32_t heap)
{
	KEEP(AHeapProfile_reportSample(heap, UINT64_MAX, 77));
}

static NOINLINE void in_child(uint32_t heap)
{
	AHeapProfile_reportSample(heap, 1, 500);
	_exit(0);
}

// A dormant client looks for recordings when its countdown expires.
static int serve(uint32_t heap)
{
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	for (uint64_t first = 0; await_line(); first += 1000) {
		for (int i = 0; i < 1000; i++) {
			void *block = malloc(1 << 16);
			KEEP(block);
			free(block);
		}
		fill(heap, first, 1000, 1 << 20);
		say("done");
	}
	return 0;
}

int main(void)
{
	char long_name[HEAPPROFD_HEAP_NAME_SZ + 1] = { 0 };
	memset(long_name, 'x', HEAPPROFD_HEAP_NAME_SZ);
	CHECK(AHeapProfile_registerHeap(AHeapInfo_create(long_name)) == 0);
	CHECK(!AHeapProfile_reportAllocation(0, 1, 1 << 30));
	CHECK(!AHeapProfile_reportAllocation(1000, 1, 1 << 30));

	uint32_t rows = add_heap("rows"), pages = add_heap("pages");
	if (SERVE)
		return serve(rows);
	fill(rows, 0, 200000, 100);
	fill(pages, 0, 100, 8192);
	cairn_snapshot("filled");
	for (uint64_t id = 0; id < 100000; id++)
		AHeapProfile_reportFree(rows, id);
	sample_itself(pages);
	pid_t child = fork();
	if (child == 0)
		in_child(pages);
	CHECK(waitpid(child, NULL, 0) == child);
	return 0;
}
