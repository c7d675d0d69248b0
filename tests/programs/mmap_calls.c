// Each function leaves a known number of pages mapped under its own name.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#define PAGE ((size_t)4096)

static inline __attribute__((always_inline)) char *map(void *at, size_t size, int flags, int fd)
{
	char *start = mmap(at, size, PROT_READ, MAP_PRIVATE | flags | (fd < 0 ? MAP_ANONYMOUS : 0),
			   fd, 0);
	CHECK(start != MAP_FAILED);
	return start;
}

static NOINLINE void rounded_up(void)
{
	map(NULL, PAGE + 1, 0, -1);
}

static NOINLINE void partly_unmapped(void)
{
	char *start = map(NULL, 10 * PAGE, 0, -1);
	CHECK(munmap(start, PAGE) == 0 && munmap(start + 4 * PAGE, PAGE + 1) == 0);
}

static NOINLINE void overlay(char *at)
{
	map(at, 3 * PAGE, MAP_FIXED, -1);
}

static NOINLINE void overlaid(int fd)
{
	char *start = map(NULL, 10 * PAGE, 0, -1);
	overlay(start + PAGE);
	map(start + 8 * PAGE, 2 * PAGE, MAP_FIXED, fd);
}

static NOINLINE void grow(char *start, size_t size)
{
	CHECK(mremap(start, size, 25 * size, MREMAP_MAYMOVE) != MAP_FAILED);
}

static NOINLINE void grown(void)
{
	grow(map(NULL, 4 * PAGE, 0, -1), 4 * PAGE);
	KEEP(0);
}

static NOINLINE void file_backed(int fd)
{
	CHECK(mremap(map(NULL, PAGE, 0, fd), PAGE, 2 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

static NOINLINE void failed_calls(void)
{
	char *start = map(NULL, 6 * PAGE, 0, -1);
	CHECK(munmap(start + 1, PAGE) == -1 && errno == EINVAL);
	CHECK(mremap(start, PAGE, 2 * PAGE, 0) == MAP_FAILED && errno == ENOMEM);
	CHECK(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
	errno = EDOM;
	CHECK(munmap(map(NULL, PAGE, 0, -1), PAGE) == 0 && errno == EDOM);
}

static NOINLINE void served_by_malloc(void)
{
	KEEP(malloc(20000 * PAGE));
}

static NOINLINE void move(char *from, char *to)
{
	CHECK(mremap(from, 4 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
}

static NOINLINE void moved_over(void)
{
	move(map(NULL, 4 * PAGE, 0, -1), map(NULL, 6 * PAGE, 0, -1));
	KEEP(0);
}

static NOINLINE void shrink(void)
{
	CHECK(mremap(map(NULL, 30 * PAGE, 0, -1), 30 * PAGE, 3 * PAGE, 0) != MAP_FAILED);
}

// The older way to ask for anonymous memory.
static NOINLINE void zero_device(void)
{
	KEEP(map(NULL, 8 * PAGE, 0, open("/dev/zero", O_RDONLY)));
}

static NOINLINE void shared(void)
{
	CHECK(mmap(NULL, 9 * PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

static void *map_and_unmap(void *unused)
{
	for (int i = 0; i < 500; i++)
		CHECK(munmap(map(NULL, 3 * PAGE, 0, -1), 3 * PAGE) == 0);
	map(NULL, PAGE, 0, -1);
	return unused;
}

static void race(void)
{
	pthread_t threads[4];
	for (size_t i = 0; i < 4; i++)
		CHECK(pthread_create(&threads[i], NULL, map_and_unmap, NULL) == 0);
	for (size_t i = 0; i < 4; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		race();
		return 0;
	}
	int fd = open(argv[0], O_RDONLY);
	CHECK(fd >= 0);
	rounded_up();
	partly_unmapped();
	overlaid(fd);
	grown();
	file_backed(fd);
	failed_calls();
	served_by_malloc();
	moved_over();
	shrink();
	zero_device();
	shared();
	return 0;
}
