// Allocates in ways that a careless sampler gets wrong, and prints "FUNCTION SIZE COUNT" for each.
#define _GNU_SOURCE
#include "program.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>

enum {
	SMALL_COUNT = 1000000,
	COUNT = 40000,
	THREADS = 3000,
	CHILDREN = 200
};

static void *with_posix_memalign(size_t size)
{
	void *block = NULL;
	CHECK(posix_memalign(&block, 64, size) == 0);
	return block;
}

// X(function, size, count, allocation)
#define EACH_SITE(X)                                                       \
	X(tiny, 16, SMALL_COUNT, malloc(size))                             \
	X(small, 240, SMALL_COUNT, malloc(size))                           \
	X(near_interval, 3000, COUNT, malloc(size))                        \
	X(just_under, 4095, COUNT, malloc(size))                           \
	X(at_interval, 4096, COUNT, malloc(size))                          \
	X(large, 50000, COUNT, malloc(size))                               \
	X(by_calloc, 1000, COUNT, calloc(10, size / 10))                   \
	X(by_realloc, 1000, COUNT, realloc(malloc(0), size))               \
	X(by_reallocarray, 1000, COUNT, reallocarray(NULL, 10, size / 10)) \
	X(by_posix_memalign, 1000, COUNT, with_posix_memalign(size))       \
	X(by_aligned_alloc, 1024, COUNT, aligned_alloc(64, size))          \
	X(by_memalign, 1000, COUNT, memalign(64, size))                    \
	X(by_valloc, 1000, COUNT, valloc(size))                            \
	X(by_pvalloc, 1000, COUNT, pvalloc(size))

#define DEFINE(name, bytes, count, allocation) \
	static NOINLINE void name(void)        \
	{                                      \
		volatile size_t size = bytes;  \
		void *block = allocation;      \
		KEEP(block);                   \
		free(block);                   \
	}
EACH_SITE(DEFINE)
DEFINE(in_new_thread, 1000, THREADS, malloc(size))
DEFINE(in_new_child, 2000, CHILDREN, malloc(size))

static void *run_thread(void *unused)
{
	in_new_thread();
	return unused;
}

int main(void)
{
	// In turns, so that a sampler with a fixed period would keep picking the same site.
	for (int round = 0; round < SMALL_COUNT; round++) {
#define CALL(name, bytes, count, ...) \
	if (round < (count))          \
		name();
		EACH_SITE(CALL)
	}
	for (int i = 0; i < CHILDREN; i++) {
		if (fork() == 0) {
			in_new_child();
			_exit(0);
		}
		CHECK(wait(NULL) > 0);
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_t thread;
		CHECK(!pthread_create(&thread, NULL, run_thread, NULL) &&
		      !pthread_join(thread, NULL));
	}
#define PRINT(name, bytes, count, ...) printf("%s %d %d\n", #name, bytes, count);
	EACH_SITE(PRINT)
	PRINT(in_new_thread, 1000, THREADS, )
	PRINT(in_new_child, 2000, CHILDREN, )
}
