// One function that allocates in two places.
#include <stdlib.h>

static void *volatile kept;

__attribute__((noinline)) static void hold(void)
{
	kept = malloc(300000);
	kept = malloc(200000);
}

int main(void)
{
	hold();
	return 0;
}
