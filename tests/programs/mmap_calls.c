// Each function leaves a known number of pages mapped under its own name.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "program.h"

#include <errno.h>
#include <fcntl.h>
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

int main(int argc, char **argv)
{
	int fd = open(argv[argc - 1], O_RDONLY);
	CHECK(fd >= 0);
	rounded_up();
	partly_unmapped();
	overlaid(fd);
	grown();
	file_backed(fd);
	failed_calls();
	served_by_malloc();
	return 0;
}
