// usage: blocks COUNT ROUNDS
// In each round, allocates COUNT small blocks and frees them. Prints the mean time of a free.
#include "timing.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	long count = strtol(argv[1], NULL, 10), rounds = strtol(argv[2], NULL, 10);
	void *volatile *blocks = calloc(count, sizeof(void *));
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
