// usage: stacks COUNT
// Leaks one block from each of COUNT distinct stacks, all of the same depth.
#include <stdlib.h>

enum {
	DEPTH = 20
};

static void *volatile block;

static void descend(long path, int levels);

#define DEFINE_BRANCH(name, mark)                                         \
	__attribute__((noinline)) static void name(long path, int levels) \
	{                                                                 \
		descend(path, levels);                                    \
		__asm__ volatile("" : : "r"(mark));                       \
	}

DEFINE_BRANCH(go_left, 0)
DEFINE_BRANCH(go_right, 1)

static void descend(long path, int levels)
{
	if (levels == 0)
		block = malloc(32);
	else
		(path & 1 ? go_left : go_right)(path >> 1, levels - 1);
}

int main(int argc, char **argv)
{
	for (long path = argc > 1 ? strtol(argv[1], NULL, 10) : 0; path--;)
		descend(path, DEPTH);
	return 0;
}
