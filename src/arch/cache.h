// Hints to the processor's caches. They never fault.
#pragma once

// Fetches the line for writing, so that a later store or atomic step does not wait for another
// processor to give it up.
static inline void prefetch_to_write(const volatile void *address)
{
#if defined(__x86_64__)
	// Compilers use this only for processors that are known to have it; the rest ignore it.
	__asm__("prefetchw (%0)" : : "r"(address));
#else
	__builtin_prefetch((const void *)address, 1);
#endif
}
