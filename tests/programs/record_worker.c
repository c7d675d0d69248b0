// Allocates from ever new stacks on two threads and checks its own data, until its input ends.
#include "program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
	SLOTS = 512,
	DEPTH = 14
};

static atomic_int stop;
static atomic_long rounds;

NOINLINE static unsigned char *descend(unsigned path, int levels, size_t size)
{
	unsigned char *block;
	if (!levels) {
		block = malloc(size);
	} else if (path & 1) {
		block = descend(path >> 1, levels - 1, size);
		KEEP(1);
	} else {
		block = descend(path >> 1, levels - 1, size);
		KEEP(2);
	}
	KEEP(block);
	return block;
}

static void *work(void *unused)
{
	unsigned char *blocks[SLOTS] = { 0 };
	for (unsigned step = 0; !stop; step++, rounds++) {
		unsigned slot = step % SLOTS;
		CHECK(!blocks[slot] || blocks[slot][63] == (unsigned char)slot);
		free(blocks[slot]);
		CHECK(blocks[slot] = descend(step * 2654435761u >> 8, DEPTH, 64 + step % 4000));
		memset(blocks[slot], (int)slot, 64);
		if (!slot)
			usleep(200);
	}
	return unused;
}

// Answers each line of input once it has made progress.
int main(void)
{
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		CHECK(!pthread_create(&threads[i], NULL, work, NULL));
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	while (await_line()) {
		for (long goal = rounds + 20000; rounds < goal;)
			usleep(1000);
		say("worked");
	}
	stop = 1;
	for (int i = 0; i < 2; i++)
		CHECK(!pthread_join(threads[i], NULL));
	say("done");
	return 0;
}
