// Never waits: it spins in the way that argument 1 names, checking its results, until SIGTERM. It
// counts each SIGRTMIN, and at the end leaks 1 MiB and prints the count.
#define _GNU_SOURCE
#include "program.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static volatile sig_atomic_t is_ending, signals;
static char from[8 << 20], to[8 << 20];

static void note(int number)
{
	if (number == SIGTERM)
		is_ending = 1;
	else
		signals++;
}

static void spin_in_malloc(void)
{
	static void *blocks[256];
	static size_t turn;
	free(blocks[++turn % 256]);
	blocks[turn % 256] = malloc(1100 + turn * 7919 % 4000);
}

static void spin_in_big_malloc(void)
{
	void *block = malloc(64 << 20);
	KEEP(block);
	free(block);
}

static void spin_in_memcpy(void)
{
	from[sizeof(from) / 2]++;
	KEEP(memcpy(to, from, sizeof(to)));
	CHECK(to[sizeof(to) / 2] == from[sizeof(from) / 2]);
}

static void spin_in_printf(void)
{
	volatile double huge = 1e300;
	CHECK(snprintf(to, sizeof(to), "%.3000f", huge) == 3302);
}

static void spin_in_loader(void)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	CHECK(library && !dlclose(library));
	burn(0.0001);
}

static void spin_in_fork(void)
{
	int status;
	if (!fork())
		_exit(5);
	CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 5);
}

// A leaf that keeps its state in vector registers and below the stack pointer.
__attribute__((target_clones("avx2", "default"))) static void spin_in_registers(void)
{
	typedef double vector __attribute__((vector_size(32)));
	volatile long red_zone[12];
	vector sum = { 0 }, step = { 1, 2, 3, 4 };
	long turns = 0;
	for (int i = 0; i < 12; i++)
		red_zone[i] = i;
	for (; !is_ending; turns++)
		sum += step;
	int is_right = 1;
	for (int i = 0; i < 12; i++)
		is_right &= red_zone[i] == i && sum[i % 4] == (double)turns * (i % 4 + 1);
	if (!is_right)
		__builtin_trap();
}

NOINLINE static void leak_afterwards(void)
{
	KEEP(malloc(1 << 20));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*turn)(void);
	} ways[] = {
		{ "malloc", spin_in_malloc },	    { "big-malloc", spin_in_big_malloc },
		{ "memcpy", spin_in_memcpy },	    { "printf", spin_in_printf },
		{ "loader", spin_in_loader },	    { "fork", spin_in_fork },
		{ "registers", spin_in_registers },
	};
	signal(SIGTERM, note);
	signal(SIGRTMIN, note);
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
		if (!strcmp(ways[i].name, argv[1]))
			while (!is_ending)
				ways[i].turn();
	leak_afterwards();
	dprintf(STDOUT_FILENO, "%d\n", signals);
	return 0;
}
