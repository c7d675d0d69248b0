// What the test programs share.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Keeps a function in stacks under its own name.
#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noipa))
#endif

// After a call, keeps it from becoming a jump. With a value, keeps that from being optimised away.
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

#define CHECK(ok)                                                                   \
	do {                                                                        \
		if (!(ok)) {                                                        \
			dprintf(2, "%s:%d: failed: %s\n", __FILE__, __LINE__, #ok); \
			_exit(99);                                                  \
		}                                                                   \
	} while (0)

// A program tells its test how far it is, and waits to be told to go on. Neither allocates.
static inline void say(const char *line)
{
	char text[256];
	int length = snprintf(text, sizeof(text), "%s\n", line);
	CHECK(write(STDOUT_FILENO, text, length) == length);
}

// Returns 0 at the end of the input.
static inline int await_line(void)
{
	for (char byte; read(STDIN_FILENO, &byte, 1) == 1;)
		if (byte == '\n')
			return 1;
	return 0;
}

static inline double thread_cpu_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Uses that much CPU time in its caller, however busy the machine is.
__attribute__((always_inline)) static inline void burn(double seconds)
{
	for (double end = thread_cpu_seconds() + seconds; thread_cpu_seconds() < end;)
		for (long i = 0; i < 500000; i++)
			KEEP(i);
}
