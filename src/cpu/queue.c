#include "cpu/queue.h"

#include "base/alloc.h"

#include <pthread.h>
#include <string.h>

#define BATCH_ITEMS 64

struct load {
	size_t samples;
	uint64_t bytes;
};

struct cpu_queue {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	struct cpu_item *head, **tail;
	uint64_t max_bytes;
	struct load total;
	struct load in_hand; // The part of the total that the last batch makes up.
	uint64_t dropped;
};

static size_t data_size(const struct perf_record *record)
{
	const struct perf_sample *sample = &record->sample;
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return (sample->kernel.length + sample->user.length) * sizeof(uint64_t) +
		       sample->stack_size;
	case PERF_RECORD_MMAP2:
		return strlen(record->mmap.path) + 1;
	case PERF_RECORD_COMM:
		return strlen(record->comm.name) + 1;
	default:
		return 0;
	}
}

static uint64_t *move_chain(struct perf_chain *chain, uint64_t *to)
{
	if (chain->length)
		memcpy(to, chain->addresses, chain->length * sizeof(*to));
	chain->addresses = to;
	return to + chain->length;
}

struct cpu_item *cpu_item_from_record(const struct perf_record *record, uint32_t cpu)
{
	size_t size = data_size(record);
	struct cpu_item *item = xmalloc(sizeof(*item) + size);
	*item = (struct cpu_item){ .cpu = cpu, .bytes = sizeof(*item) + size, .record = *record };
	if (record->type == PERF_RECORD_SAMPLE) {
		struct perf_sample *sample = &item->record.sample;
		void *stack = move_chain(&sample->user, move_chain(&sample->kernel, item->data));
		if (sample->stack_size)
			memcpy(stack, sample->stack, sample->stack_size);
		sample->stack = stack;
	} else if (record->type == PERF_RECORD_MMAP2) {
		item->record.mmap.path = memcpy(item->data, record->mmap.path, size);
	} else if (record->type == PERF_RECORD_COMM) {
		item->record.comm.name = memcpy(item->data, record->comm.name, size);
	}
	return item;
}

struct cpu_item *cpu_item_create(enum cpu_item_kind kind, uint64_t value)
{
	struct cpu_item *item = NEW(struct cpu_item);
	item->kind = kind;
	item->bytes = sizeof(*item);
	item->value = value;
	return item;
}

struct cpu_queue *cpu_queue_create(uint64_t max_bytes)
{
	struct cpu_queue *queue = NEW(struct cpu_queue);
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->filled, NULL);
	queue->tail = &queue->head;
	queue->max_bytes = MIN(max_bytes, UINT64_MAX - CPU_QUEUE_RESERVE_BYTES);
	return queue;
}

void cpu_queue_destroy(struct cpu_queue *queue)
{
	for (struct cpu_item *item = queue->head, *next; item; item = next) {
		next = item->next;
		free(item);
	}
	pthread_cond_destroy(&queue->filled);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

static bool has_stack(const struct cpu_item *item)
{
	return cpu_item_is_sample(item) &&
	       (item->kind == CPU_ITEM_RECORD || item->kind == CPU_ITEM_WALKED);
}

static void add_load(struct load *load, const struct cpu_item *item)
{
	load->samples += has_stack(item);
	load->bytes += item->bytes;
}

static struct cpu_item *without_stack(struct cpu_item *item)
{
	struct perf_sample *sample = &item->record.sample;
	sample->kernel.length = sample->user.length = sample->stack_size = 0;
	struct cpu_item *small = cpu_item_from_record(&item->record, item->cpu);
	small->kind = CPU_ITEM_SKIPPED;
	small->value = item->value;
	free(item);
	return small;
}

static void push_locked(struct cpu_queue *queue, struct cpu_item *item)
{
	if (has_stack(item) && (queue->total.samples == CPU_QUEUE_MAX_SAMPLES ||
				queue->total.bytes + item->bytes > queue->max_bytes))
		item = without_stack(item);
	if (item->kind < CPU_ITEM_ADOPT &&
	    queue->total.bytes > queue->max_bytes + CPU_QUEUE_RESERVE_BYTES) {
		queue->dropped += item->record.type == PERF_RECORD_LOST ? item->record.lost : 1;
		free(item);
		return;
	}
	add_load(&queue->total, item);
	item->next = NULL;
	*queue->tail = item;
	queue->tail = &item->next;
}

void cpu_queue_push(struct cpu_queue *queue, struct cpu_item *items)
{
	pthread_mutex_lock(&queue->lock);
	for (struct cpu_item *next; items; items = next) {
		next = items->next;
		push_locked(queue, items);
	}
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->filled);
}

struct cpu_batch cpu_queue_pop(struct cpu_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->total.samples -= queue->in_hand.samples;
	queue->total.bytes -= queue->in_hand.bytes;
	queue->in_hand = (struct load){ 0 };
	while (!queue->head)
		pthread_cond_wait(&queue->filled, &queue->lock);

	struct cpu_batch batch = { queue->head, queue->total.samples, queue->dropped };
	queue->dropped = 0;
	struct cpu_item **end = &batch.items;
	for (size_t i = 0; i < BATCH_ITEMS && *end; i++, end = &(*end)->next)
		add_load(&queue->in_hand, *end);
	queue->head = *end;
	*end = NULL;
	if (!queue->head)
		queue->tail = &queue->head;
	pthread_mutex_unlock(&queue->lock);
	return batch;
}
