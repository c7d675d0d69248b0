// Uses CPU time in known places. The first argument says how, and the second for how many seconds.
#define _GNU_SOURCE
#include "program.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static double seconds;

#define SPENDER(name)                            \
	NOINLINE static void name(double wanted) \
	{                                        \
		burn(wanted);                    \
	}

SPENDER(in_thread)
SPENDER(in_child)
SPENDER(in_late_thread)
SPENDER(in_late_child)
SPENDER(in_handler)
SPENDER(at_bottom)

NOINLINE static void spin(long turns)
{
	for (long i = 0; i < turns; i++)
		KEEP(i);
}

#define SHARE(name, units)                   \
	NOINLINE static void name(long unit) \
	{                                    \
		spin((units)*unit);          \
		KEEP(0);                     \
	}

SHARE(half, 3)
SHARE(third, 2)
SHARE(sixth, 1)

// The shares are of work, which a stalled machine does not add to. The rounds are short, so that a
// disturbance falls on all three alike, and uneven, so that they do not keep step with a sampler.
static void shares(void)
{
	for (unsigned seed = 1; thread_cpu_seconds() < seconds;) {
		long unit = 2000000 + rand_r(&seed) % 6000000;
		half(unit);
		third(unit);
		sixth(unit);
	}
}

static pthread_barrier_t go;

static void *thread_main(void *name)
{
	pthread_setname_np(pthread_self(), name ?: "late");
	if (name)
		pthread_barrier_wait(&go);
	(name ? in_thread : in_late_thread)(seconds);
	return NULL;
}

static pid_t fork_spender(int gate, void (*spend)(double))
{
	pid_t pid = fork();
	if (pid)
		return pid;
	char byte;
	CHECK(gate < 0 || read(gate, &byte, 1) == 1);
	spend(seconds);
	_exit(0);
}

// Has a thread and a child before it is told to go, and starts one more of each afterwards.
static void family(void)
{
	int gate[2];
	CHECK(!pipe(gate));
	fork_spender(gate[0], in_child);
	pthread_t early, late;
	pthread_barrier_init(&go, NULL, 2);
	CHECK(!pthread_create(&early, NULL, thread_main, "early"));
	say("ready");
	await_line();
	CHECK(write(gate[1], "", 1) == 1);
	pthread_barrier_wait(&go);
	fork_spender(-1, in_late_child);
	CHECK(!pthread_create(&late, NULL, thread_main, NULL));
	pthread_join(early, NULL);
	pthread_join(late, NULL);
	while (wait(NULL) > 0)
		;
	say("done");
	await_line();
}

// These are nearly all prologue and epilogue.
NOINLINE static long tiny_leaf(long value)
{
	__asm__ volatile("" ::: "rbx", "r12", "r13", "r14", "r15");
	return value + 1;
}

NOINLINE static long tiny_aligned(long value)
{
	_Alignas(64) volatile long slot = value;
	char *room = alloca(16 + (value & 16));
	KEEP(room);
	return tiny_leaf(slot) + 1;
}

NOINLINE static void prologues(void)
{
	for (long i = 0; i < 20000; i++)
		KEEP(tiny_aligned(i));
}

// Built with -fno-builtin, this goes through the PLT to a function of two instructions.
NOINLINE static void stubs(void)
{
	for (long i = 0; i < 50000; i++)
		KEEP(labs(i));
}

NOINLINE static void clocks(void)
{
	struct timespec now;
	for (int i = 0; i < 5000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static void on_signal(int number)
{
	in_handler(0.0001);
	KEEP(number);
}

NOINLINE static void signals(void)
{
	raise(SIGUSR1);
	KEEP(0);
}

NOINLINE static void edges(void)
{
	signal(SIGUSR1, on_signal);
	while (thread_cpu_seconds() < seconds) {
		prologues();
		stubs();
		clocks();
		signals();
	}
}

NOINLINE static void signals_on_other_stack(void)
{
	static char stack[1 << 16];
	CHECK(!sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL));
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
	CHECK(!sigaction(SIGTRAP, &action, NULL));
	while (thread_cpu_seconds() < seconds)
		__asm__ volatile("int3");
}

// Eighty frames of 2 KiB are more than any copy of the stack holds.
NOINLINE static void descend(int depth)
{
	char room[2048];
	KEEP(room);
	if (depth)
		descend(depth - 1);
	else
		at_bottom(seconds);
	KEEP(room);
}

NOINLINE static void system_calls(void)
{
	while (thread_cpu_seconds() < seconds)
		for (int i = 0; i < 1000; i++)
			syscall(SYS_getppid);
}

NOINLINE static void touch_pages(void)
{
	size_t size = (size_t)4096 * 10000;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(pages != MAP_FAILED);
	madvise(pages, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += 4096)
		((volatile char *)pages)[at] = 1;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	const char *mode = argv[1];
	seconds = strtod(argv[2], NULL);
	if (!strcmp(mode, "shares"))
		shares();
	if (!strcmp(mode, "family"))
		family();
	if (!strcmp(mode, "edges"))
		edges();
	if (!strcmp(mode, "altstack"))
		signals_on_other_stack();
	if (!strcmp(mode, "deep"))
		descend(80);
	if (!strcmp(mode, "calls"))
		system_calls();
	if (!strcmp(mode, "faults"))
		touch_pages();
	if (!strcmp(mode, "told") || !strcmp(mode, "told-faults")) {
		say("ready");
		while (await_line()) {
			if (!strcmp(mode, "told"))
				descend(40); // The kernel shortens the copy of a shallow stack.
			else
				touch_pages();
			say("done");
		}
	}
	KEEP(0);
	return 0;
}
