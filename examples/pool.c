// A pool of fixed-size messages that reports its blocks to cairn, and a caller that loses some.
//
//   cc -g -O2 -Iinclude examples/pool.c -o pool
//   cairn record -- ./pool
//   cairn report --heaps example.messages -m growth --from warmed-up
//
// The malloc heap can only blame pool_grow(). The pool's own heap leads to handle_bad_request().
#include <cairn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	MESSAGE_BYTES = 512,
	MESSAGES_PER_SLAB = 2048,
	REQUESTS = 1000000
};

union message {
	union message *next_free;
	char text[MESSAGE_BYTES];
};

struct pool {
	union message *first_free;
	uint32_t heap_id;
};

static void pool_grow(struct pool *pool)
{
	union message *slab = malloc(MESSAGES_PER_SLAB * sizeof(*slab));
	if (!slab)
		abort();
	for (size_t i = 0; i < MESSAGES_PER_SLAB; i++) {
		slab[i].next_free = pool->first_free;
		pool->first_free = &slab[i];
	}
}

static union message *pool_alloc(struct pool *pool)
{
	if (!pool->first_free)
		pool_grow(pool);
	union message *message = pool->first_free;
	pool->first_free = message->next_free;
	AHeapProfile_reportAllocation(pool->heap_id, (uintptr_t)message, sizeof(*message));
	return message;
}

static void pool_free(struct pool *pool, union message *message)
{
	// First, since the block may be handed out again as soon as it is back in the list.
	AHeapProfile_reportFree(pool->heap_id, (uintptr_t)message);
	message->next_free = pool->first_free;
	pool->first_free = message;
}

static void handle_request(struct pool *pool, int number)
{
	union message *reply = pool_alloc(pool);
	snprintf(reply->text, sizeof(reply->text), "request %d is done", number);
	pool_free(pool, reply);
}

static void handle_bad_request(struct pool *pool, int number)
{
	union message *reply = pool_alloc(pool);
	snprintf(reply->text, sizeof(reply->text), "request %d is refused", number);
	// The reply is never given back.
}

int main(void)
{
	struct pool pool = {
		.heap_id = AHeapProfile_registerHeap(AHeapInfo_create("example.messages")),
	};
	for (int number = 0; number < REQUESTS; number++) {
		if (number == REQUESTS / 10)
			cairn_snapshot("warmed-up");
		if (number % 8)
			handle_request(&pool, number);
		else
			handle_bad_request(&pool, number);
	}
	return 0;
}
