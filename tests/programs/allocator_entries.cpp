// Uses the entry points of whichever allocator is loaded. Each function prints its name and the
// bytes that it allocated and left live. Built with -DPLUGIN, it is a library to be loaded later.
#include "program.h"

#include <dlfcn.h>
#include <new>
#include <stdint.h>

static void expect(const char *function, size_t allocated, size_t live)
{
	char line[100];
	snprintf(line, sizeof(line), "%s %zu %zu", function, allocated, live);
	say(line);
}

#define CASE extern "C" NOINLINE void

#ifdef PLUGIN

CASE plugin_constructor()
{
	KEEP(new char[700]);
	expect(__func__, 700, 700);
}

static int constructed __attribute__((used)) = (plugin_constructor(), 0);

#else

#define WEAK extern "C" __attribute__((weak))
WEAK void *mallocx(size_t, int);
WEAK void *rallocx(void *, size_t, int);
WEAK size_t xallocx(void *, size_t, size_t, int);
WEAK void sdallocx(void *, size_t, int);
WEAK void *tc_malloc(size_t);
WEAK void *tc_calloc(size_t, size_t);
WEAK void *tc_realloc(void *, size_t);
WEAK int tc_posix_memalign(void **, size_t, size_t);
WEAK void tc_free_sized(void *, size_t);
WEAK void *mi_calloc(size_t, size_t);
WEAK void *mi_malloc_aligned(size_t, size_t);
WEAK void *mi_realloc(void *, size_t);
WEAK char *mi_strdup(const char *);
WEAK void mi_free(void *);
WEAK void *mi_heap_new();
WEAK void *mi_heap_malloc(void *, size_t);
WEAK void *mi_heap_calloc(void *, size_t, size_t);
WEAK void *mi_heap_malloc_aligned(void *, size_t, size_t);
WEAK void mi_heap_destroy(void *);

template <typename Type> static inline Type *kept(Type *block)
{
	KEEP(block);
	return block;
}

struct Plain {
	char bytes[100];
};

struct alignas(256) Aligned {
	char bytes[512];
};

CASE operators()
{
	delete kept(new Plain);
	delete[] kept(new char[3000]);
	delete kept(new Aligned);
	delete kept(new (std::nothrow) Plain);
	kept(new Plain);
	kept(new char[1 << 20]);
	expect(__func__, 100 + 3000 + 512 + 100 + 100 + (1 << 20), 100 + (1 << 20));
}

// Small enough to be sampled, and enough of them to show a block that gets two chances.
CASE many_small()
{
	enum {
		ROUNDS = 200000
	};
	for (int i = 0; i < ROUNDS; i++) {
		delete kept(new Plain);
		free(kept(calloc(10, 10)));
	}
	expect(__func__, ROUNDS * 200, 0);
}

CASE after_exception()
{
	try {
		kept(operator new(SIZE_MAX / 4));
		CHECK(false);
	} catch (const std::bad_alloc &) {
	}
}

CASE jemalloc_calls()
{
	sdallocx(mallocx(100, 0), 100, 0);
	kept(rallocx(mallocx(200, 0), 5000, 0));
	CHECK(xallocx(mallocx(50, 0), 60, 0, 0) >= 60);
	expect(__func__, 100 + 200 + 5000 + 50 + 60, 5000 + 60);
}

CASE tcmalloc_calls()
{
	void *block;
	tc_free_sized(tc_malloc(100), 100);
	kept(tc_realloc(tc_calloc(10, 20), 5000));
	CHECK(tc_posix_memalign(&block, 64, 60) == 0);
	expect(__func__, 100 + 200 + 5000 + 60, 5000 + 60);
}

CASE mimalloc_calls()
{
	mi_free(mi_malloc_aligned(100, 1024));
	kept(mi_realloc(mi_calloc(10, 20), 5000));
	kept(mi_strdup("nine long"));
	expect(__func__, 100 + 200 + 5000 + 10, 5000 + 10);
}

CASE mimalloc_heaps()
{
	void *doomed = mi_heap_new();
	kept(mi_heap_malloc(doomed, 100));
	for (int i = 0; i < 4; i++)
		kept(mi_heap_malloc_aligned(doomed, 50, 512));
	mi_heap_destroy(doomed);
	kept(mi_heap_calloc(mi_heap_new(), 30, 100));
	expect(__func__, 100 + 200 + 3000, 3000);
}

int main(int argc, char **argv)
{
	// mimalloc, built as C, ends the program instead of throwing.
	if (!mi_free)
		after_exception();
	operators();
	many_small();
	if (mallocx)
		jemalloc_calls();
	if (tc_malloc)
		tcmalloc_calls();
	if (mi_free) {
		mimalloc_calls();
		mimalloc_heaps();
	}
	CHECK(dlopen(argv[argc - 1], RTLD_LAZY));
	return 0;
}

#endif
