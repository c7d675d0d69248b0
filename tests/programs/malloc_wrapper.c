// Has a malloc() of its own, which counts and passes the call on to glibc's.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

void *__libc_malloc(size_t size);

static volatile long calls;
static void *volatile kept;

__attribute__((noinline)) void *malloc(size_t size)
{
#ifdef BY_DLSYM
	static void *(*next)(size_t);
	if (!next)
		next = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
#else
	void *(*next)(size_t) = __libc_malloc;
#endif
	calls++;
	return next(size);
}

__attribute__((noinline)) static void hold(void)
{
	kept = malloc(1000000);
}

int main(void)
{
	hold();
	return 0;
}
