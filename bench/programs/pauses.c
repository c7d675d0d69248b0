// Computes and allocates until its input ends, then prints the longest time that it stood still.
#include "timing.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
	puts("running");
	fflush(stdout);
	double longest = 0;
	for (double last = now_ns(); poll(&(struct pollfd){ .events = POLLIN }, 1, 0) <= 0;) {
		for (volatile int i = 0; i < 20000; i++)
			;
		void *volatile block = malloc(256);
		free(block);
		double now = now_ns();
		longest = now - last > longest ? now - last : longest;
		last = now;
	}
	printf("%.2f ms\n", longest / 1e6);
	return 0;
}
