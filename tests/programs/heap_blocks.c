// usage: heap_blocks COUNT
// Holds COUNT small blocks, then frees them in a scattered order. Waits for a line at each stage.
#include "program.h"

#include <sys/mman.h>

NOINLINE static void hold_blocks(void **blocks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		CHECK(blocks[i] = malloc(16));
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	size_t count = strtoul(argv[1], NULL, 10);
	void **blocks = mmap(NULL, count * sizeof(void *), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(blocks != MAP_FAILED);
	for (int stage = 0; stage < 2; stage++) {
		hold_blocks(blocks, stage ? count : 1);
		say(stage ? "holding" : "ready");
		await_line();
	}
	const size_t prime = 2147483647;
	for (size_t i = 0; i < count; i++)
		free(blocks[i * prime % count]);
	return 0;
}
