// A library for attach_subject.c, built under several names. LEAK names its function.
#include "program.h"

NOINLINE void LEAK(void)
{
	void *block = malloc(1 << 20);
	KEEP(block);
}
