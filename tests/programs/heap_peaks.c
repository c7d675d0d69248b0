// Reaches its peak for an instant, between two smaller states that last.
// before: 3 MB from early(); at the peak: 1 MB of those and 5 MB from brief(); after: 1 MB of those
// and 4 MB from late().
#include "program.h"

#include <pthread.h>

enum {
	MB = 1000000
};

#define DEFINE_ALLOCATOR(name)                  \
	NOINLINE static void *name(size_t size) \
	{                                       \
		void *block = malloc(size);     \
		CHECK(block);                   \
		return block;                   \
	}
DEFINE_ALLOCATOR(early)
DEFINE_ALLOCATOR(brief)
DEFINE_ALLOCATOR(late)

static void *run_worker(void *dropped)
{
	CHECK(!pthread_setname_np(pthread_self(), "peak-maker"));
	free(dropped);
	free(brief(5 * MB));
	KEEP(late(4 * MB));
	return NULL;
}

int main(void)
{
	KEEP(early(MB));
	pthread_t worker;
	CHECK(!pthread_create(&worker, NULL, run_worker, early(2 * MB)));
	CHECK(!pthread_join(worker, NULL));
	return 0;
}
