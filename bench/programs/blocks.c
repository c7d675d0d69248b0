// usage: blocks HELD COUNT ROUNDS
// Allocates HELD small blocks and keeps them. Then in each round it allocates COUNT more and frees
// those. Prints the mean time of a free.
#include "timing.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	long held = strtol(argv[1], NULL, 10), count = strtol(argv[2], NULL, 10);
	long rounds = strtol(argv[3], NULL, 10);
	void *volatile *blocks = calloc(count + held, sizeof(void *));
	for (long i = 0; blocks && i < held; i++)
		blocks[count + i] = malloc(24);
	double freeing_ns = 0;
	for (long round = 0; blocks && round < rounds; round++) {
		for (long i = 0; i < count; i++)
			blocks[i] = malloc(24);
		double start = now_ns();
		for (long i = 0; i < count; i++)
			free(blocks[i]);
		freeing_ns += now_ns() - start;
	}
	printf("%.2f ns\n", freeing_ns / (double)count / (double)rounds);
	return 0;
}
