// A program with known figures, for the HTML, pprof and diff tests.
//
// usage: views_subject [EXTRA_BLOCKS [CPU_MILLISECONDS]]   or   views_subject many
#define _GNU_SOURCE
#include "cairn.h"
#include "program.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
	BLOCK = 64 << 10,
	SMALL = 100
};

__attribute__((always_inline)) static inline void *filled_block(size_t size)
{
	void *block = malloc(size); // Every block is allocated here.
	CHECK(block);
	memset(block, 1, size);
	KEEP(block);
	return block;
}

static NOINLINE void load_index(void)
{
	for (int i = 0; i < 64; i++)
		filled_block(BLOCK);
}

static NOINLINE void cache_reply(int extra_blocks)
{
	for (int i = 0; i < 16; i++)
		KEEP(malloc(BLOCK));
	for (int i = 0; i < extra_blocks; i++)
		KEEP(malloc(BLOCK)); // The line that a diff is to blame.
}

static NOINLINE void parse_request(void)
{
	for (int i = 0; i < 20000; i++)
		free(filled_block(SMALL));
}

static NOINLINE void *serve(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	parse_request();
	KEEP(0);
	return unused;
}

static NOINLINE void sort_everything(double seconds)
{
	void *scratch = filled_block(128 * BLOCK);
	burn(seconds);
	free(scratch);
}

// Optimisers other than gcc's never make such a copy, so one build names it as gcc would.
#ifdef CLONED
static void make_table(void) __asm__("make_table.isra.0");
#endif
static NOINLINE void make_table(void)
{
	KEEP(malloc(4 * BLOCK));
}

static NOINLINE void branch(int depth, unsigned path);

#define TURN(name)                                          \
	static NOINLINE void name(int depth, unsigned path) \
	{                                                   \
		branch(depth, path);                        \
		KEEP(0);                                    \
	}
TURN(left)
TURN(right)

// Each path gives another stack.
static NOINLINE void branch(int depth, unsigned path)
{
	if (depth)
		(path & 1 ? right : left)(depth - 1, path >> 1);
	else
		KEEP(malloc(16));
	KEEP(0);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "many")) {
		for (unsigned path = 0; path < 100000; path++)
			branch(17, path);
		return 0;
	}
	if (!fork()) {
		KEEP(malloc(2 * BLOCK));
		_exit(0);
	}
	wait(NULL);
	load_index();
	make_table();
	KEEP(mmap(NULL, 32 * BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	cairn_snapshot("loaded");

	pthread_t worker;
	CHECK(!pthread_create(&worker, NULL, serve, NULL) && !pthread_join(worker, NULL));
	sort_everything(argc > 2 ? atof(argv[2]) / 1000 : 0);
	cache_reply(argc > 1 ? atoi(argv[1]) : 0);
	return 0;
}
