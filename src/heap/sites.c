#include "heap/sites.h"

#include "base/alloc.h"

#include <string.h>

enum {
	MIN_CAPACITY = 16
};

static void link_site(struct sites *sites, uint32_t index)
{
	struct site *site = &sites->all[index];
	uint32_t *list = &sites->unused;
	if (site->stack)
		list = sites_bucket(sites, site->stack, site->tid, site->size_class);
	site->next = *list;
	*list = index;
}

static void set_capacity(struct sites *sites, uint32_t capacity)
{
	sites->capacity = capacity;
	sites->all = xreallocarray(sites->all, capacity, sizeof(*sites->all));
	free(sites->buckets);
	sites->buckets = xcalloc(capacity, sizeof(*sites->buckets));
	sites->unused = 0;
	// Downwards, so that low indexes are used first and the array's end can empty.
	for (uint32_t index = sites->end - 1; index > 0; index--)
		link_site(sites, index);
}

void sites_init(struct sites *sites, struct stack_trie *trie)
{
	*sites = (struct sites){ .trie = trie, .end = 1 };
	set_capacity(sites, MIN_CAPACITY);
}

static void release_site(struct sites *sites, struct site *site)
{
	struct stack_use *use = &sites->uses[site->stack->slot];
	if (--use->sites == 0)
		use->dumped = false;
	stack_unref(sites->trie, take_ptr(&site->stack));
	sites->count--;
}

void sites_deinit(struct sites *sites)
{
	for (uint32_t index = 1; index < sites->end; index++)
		if (sites->all[index].stack)
			release_site(sites, &sites->all[index]);
	free(sites->all);
	free(sites->buckets);
	free(sites->uses);
}

static struct stack_use *use_of(struct sites *sites, const struct stack *stack)
{
	uint32_t old = sites->use_capacity;
	if (stack->slot >= old) {
		sites->use_capacity = MAX(2 * old, stack->slot + 64);
		sites->uses = xreallocarray(sites->uses, sites->use_capacity, sizeof(*sites->uses));
		memset(sites->uses + old, 0, (sites->use_capacity - old) * sizeof(*sites->uses));
	}
	return &sites->uses[stack->slot];
}

uint32_t sites_add(struct sites *sites, struct stack *stack, pid_t tid, uint8_t size_class)
{
	uint32_t index = sites->unused;
	if (index) {
		sites->unused = sites->all[index].next;
	} else {
		if (sites->end == sites->capacity)
			set_capacity(sites, 2 * sites->capacity);
		index = sites->end++;
	}
	sites->all[index] = (struct site){
		.stack = stack_ref(stack),
		.tid = tid,
		.size_class = size_class,
		.active = true,
		.min_size = UINT64_MAX,
	};
	use_of(sites, stack)->sites++;
	sites->count++;
	link_site(sites, index);
	return index;
}

void sites_sweep(struct sites *sites)
{
	uint32_t end = 1;
	for (uint32_t index = 1; index < sites->end; index++) {
		struct site *site = &sites->all[index];
		bool dead = !site->live_samples && !site->live.bytes;
		if (site->stack && dead && !site->changed && !site->active)
			release_site(sites, site);
		site->active = false;
		if (site->stack)
			end = index + 1;
	}
	sites->end = end;
	uint32_t capacity = sites->capacity;
	while (capacity > MIN_CAPACITY && end <= capacity / 4)
		capacity /= 2;
	set_capacity(sites, capacity);
}

size_t sites_memory_bytes(const struct sites *sites)
{
	return sites->capacity * (sizeof(*sites->all) + sizeof(*sites->buckets)) +
	       sites->use_capacity * sizeof(*sites->uses);
}
