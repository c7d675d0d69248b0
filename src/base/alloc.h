// Allocation for the engine. When memory runs out these say so and end the engine with
// alloc_failure_status; what it had written stays readable and profiled programs go on. Check a
// size that comes from outside against a limit first.
#pragma once

#include "base/macros.h"

#include <stdlib.h>

extern int alloc_failure_status;

_Noreturn void alloc_fail(void);
void *xmalloc(size_t size) __attribute__((malloc, returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *xreallocarray(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *bytes, size_t size) __attribute__((malloc, returns_nonnull));
char *xstrdup(const char *text) __attribute__((malloc, returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((malloc, returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((malloc, returns_nonnull));

// One zeroed object.
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

// For CLEANUP(drop_free) on any pointer variable.
static inline void drop_free(void *variable)
{
	void *block;
	__builtin_memcpy(&block, variable, sizeof(block));
	free(block);
}

// Hands a guarded pointer on and disarms its guard.
#define take_ptr(variable)                                    \
	({                                                    \
		__typeof__(*(variable)) taken_ = *(variable); \
		*(variable) = NULL;                           \
		taken_;                                       \
	})
