// Becomes large in the way that its first argument names. With "wait" as the second, it then takes
// a snapshot, says its pid and waits for a line.
#include "program.h"

#include <cairn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define MIB ((size_t)1 << 20)
#define TOTAL (64 * MIB)

static void *touched(void *block, size_t size)
{
	CHECK(block && block != MAP_FAILED);
	memset(block, 1, size);
	KEEP(block);
	return block;
}

static void *map(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
		    -1, 0);
}

static NOINLINE void leak_blocks(size_t size, size_t total)
{
	for (size_t done = 0; done < total; done += size)
		touched(malloc(size), size);
}

static void leak_small(void)
{
	leak_blocks(1000, TOTAL);
}

// glibc maps each of these on its own.
static void leak_large(void)
{
	leak_blocks(MIB, TOTAL);
}

static void leak_tiny(void)
{
	leak_blocks(8, TOTAL / 4);
}

static NOINLINE void leak_mappings(void)
{
	for (size_t done = 0; done < TOTAL; done += MIB)
		touched(map(2 * MIB), MIB);
}

// The blocks that stay keep a part of every page.
static void fragment(void)
{
	enum {
		SIZE = 200,
		COUNT = TOTAL / SIZE
	};
	void **blocks = malloc(COUNT * sizeof(*blocks));
	CHECK(blocks);
	for (size_t i = 0; i < COUNT; i++)
		blocks[i] = touched(malloc(SIZE), SIZE);
	for (size_t i = 0; i < COUNT; i++)
		if (i % 16)
			free(blocks[i]);
	free(blocks);
}

static void *leak_in_thread(void *unused)
{
	leak_blocks(1000, TOTAL / 4);
	return unused;
}

static void leak_in_arenas(void)
{
	pthread_t threads[4];
	for (size_t i = 0; i < 4; i++)
		CHECK(pthread_create(&threads[i], NULL, leak_in_thread, NULL) == 0);
	for (size_t i = 0; i < 4; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

static void *use_stack(void *barrier)
{
	char frame[3 * MIB];
	touched(frame, sizeof(frame));
	pthread_barrier_wait(barrier);
	for (;;)
		pause();
}

static void fill_stacks(void)
{
	enum {
		THREADS = 16
	};
	static pthread_barrier_t barrier;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 4 * MIB);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (size_t i = 0; i < THREADS; i++)
		CHECK(pthread_create(&(pthread_t){ 0 }, &attributes, use_stack, &barrier) == 0);
	pthread_barrier_wait(&barrier);
}

// Addresses that are reserved, or only read, are not memory.
static void reserve(void)
{
	char *vast = map(64 * 1024 * MIB);
	touched(vast, 8 * MIB);
	mprotect(vast + 8 * MIB, 64 * MIB, PROT_READ);
	for (size_t at = 8 * MIB; at < 72 * MIB; at += 4096)
		KEEP(vast[at]);
	leak_small();
}

static void fill_pool(void)
{
	uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("object pool"));
	char *slab = map(TOTAL);
	for (size_t at = 0; at < TOTAL; at += 1024)
		AHeapProfile_reportAllocation(heap, (uintptr_t)touched(slab + at, 1024), 1024);
}

static void fill_globals(void)
{
	static char table[TOTAL];
	touched(table, sizeof(table));
}

static void map_unseen(void)
{
	touched((void *)syscall(SYS_mmap, NULL, TOTAL, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		TOTAL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		{ "small", leak_small },      { "large", leak_large },	{ "tiny", leak_tiny },
		{ "mmap", leak_mappings },    { "fragment", fragment }, { "stacks", fill_stacks },
		{ "arenas", leak_in_arenas }, { "reserve", reserve },	{ "pool", fill_pool },
		{ "globals", fill_globals },  { "unseen", map_unseen },
	};
	CHECK(argc > 1);
	for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
		if (strcmp(argv[1], ways[i].name) == 0)
			ways[i].run();
	if (argc > 2) {
		cairn_snapshot("grown");
		dprintf(STDOUT_FILENO, "%d\n", getpid());
		await_line();
	}
	return 0;
}
