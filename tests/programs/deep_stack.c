// Allocates 1,000 bytes for each argument, under that many frames of descend().
#include "program.h"

static NOINLINE void descend(int frames)
{
	if (frames > 1)
		descend(frames - 1);
	else
		KEEP(malloc(1000));
	KEEP(frames);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		descend(atoi(argv[i]));
}
