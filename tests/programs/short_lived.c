// Two threads, whose blocks live for different times and have different sizes.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "program.h"

#include <pthread.h>

#define ROUNDS 50000

static inline __attribute__((always_inline)) void *take(size_t size)
{
	void *block = malloc(size);
	KEEP(block);
	return block;
}

static NOINLINE void scratch(void)
{
	for (int i = 0; i < ROUNDS; i++)
		free(take(i % 2 ? 200 : 3000));
}

// Another allocation always comes between a block's own and its free.
static NOINLINE void overlapping(void)
{
	void *earlier = take(1600);
	for (int i = 1; i < ROUNDS; i++) {
		void *block = take(1600);
		free(earlier);
		earlier = block;
	}
}

static void *parse(void *unused)
{
	pthread_setname_np(pthread_self(), "parser");
	scratch();
	take(1 << 20);
	return unused;
}

// Its block is freed by another thread.
static void *store(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "store-1");
	overlapping();
	return take(1 << 21);
}

int main(void)
{
	pthread_t parser, storer;
	void *handed_over;
	CHECK(pthread_create(&parser, NULL, parse, NULL) == 0);
	CHECK(pthread_create(&storer, NULL, store, NULL) == 0);
	CHECK(pthread_join(parser, NULL) == 0 && pthread_join(storer, &handed_over) == 0);
	free(handed_over);
	return 0;
}
