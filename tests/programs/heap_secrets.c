// Keeps a secret in its heap, on its stack and in its environment while it allocates and computes.
#include "program.h"

#include <string.h>

NOINLINE static void handle_secret(const char *secret)
{
	char on_stack[4096];
	for (size_t at = 0; at < sizeof(on_stack); at++)
		on_stack[at] = secret[at % strlen(secret)];
	for (int i = 0; i < 100; i++) {
		char *block = malloc(sizeof(on_stack));
		CHECK(block);
		KEEP(memcpy(block, on_stack, sizeof(on_stack)));
	}
	burn(0.05);
	KEEP(on_stack);
}

int main(void)
{
	handle_secret(getenv("SECRET"));
	return 0;
}
