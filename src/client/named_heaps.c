// The program's own heaps and named snapshots: what include/cairn.h calls, and the same functions
// under the names that programs written for heapprofd link against.
#include <string.h>

#define CAIRN_DECLARE_ONLY
#include "base/clock.h"
#include "base/hash.h"
#include "cairn.h"
#include "client/sampler.h"

#define MAX_HEAPS (WIRE_MAX_HEAPS - WIRE_HEAP_FIRST_CUSTOM)
// Sizes are counted in these fractions of their heap's interval, so one countdown serves all heaps.
#define SHARE_BITS 23
#define FILTER_SLOTS (1 << 16)

struct AHeapInfo {
	char name[WIRE_NAME_BYTES];
	AHeapInfo_EnableCallback on_enable;
	AHeapInfo_DisableCallback on_disable;
	void *enable_data, *disable_data;
	atomic_bool registered;
	atomic_bool enabled; // The last callback was the one for enabling.
	atomic_bool recording;
};

struct AHeapProfileEnableCallbackInfo {
	uint64_t interval;
};

struct AHeapProfileDisableCallbackInfo {
	char unused;
};

static AHeapInfo heaps[MAX_HEAPS] LARGE; // A heap's id is its index plus 1.
static atomic_uint created;

// Which ids are sampled, so that most frees need no record. Ids need not be addresses, so they are
// hashed. One that finds its slot taken sets a bit instead, which is shared and so stays set.
// Accesses are relaxed: the program itself orders a block's free after its allocation.
static struct filter_slot {
	_Atomic uint64_t key; // 0 if the slot is free.
	_Atomic uint64_t overflow;
} sampled_ids[FILTER_SLOTS] LARGE;

static CLIENT_TLS struct {
	int64_t countdown;
	uint64_t random; // 0 until the first gap is drawn.
} sampler;

static unsigned wire_heap(const AHeapInfo *heap)
{
	return WIRE_HEAP_FIRST_CUSTOM + (unsigned)(heap - heaps);
}

static void ask_with_name(struct session *session, struct record_header header, const char *name)
{
	struct record_name record = { .header = header };
	memcpy(record.name, name, strnlen(name, sizeof(record.name) - 1));
	uint64_t answer;
	session_ask(session, &record, sizeof(record), &record.ticket, &answer);
}

static void announce(struct session *session, AHeapInfo *heap)
{
	ask_with_name(session,
		      (struct record_header){ .type = RECORD_HEAP, .heap = wire_heap(heap) },
		      heap->name);
	AHeapProfileEnableCallbackInfo info = { session_interval(session, wire_heap(heap)) };
	if (info.interval && !atomic_exchange(&heap->enabled, true) && heap->on_enable)
		heap->on_enable(heap->enable_data, &info);
	// An answer that came too late for the program still turns the heap on.
	heap->recording = true;
}

static void start_heaps(struct session *session, enum hello_reason reason)
{
	(void)reason;
	sampler.random = 0; // A forked child must not repeat its parent's picks.
	for (unsigned i = 0; i < MIN(created, MAX_HEAPS); i++)
		if (heaps[i].registered)
			announce(session, &heaps[i]);
}

static void stop_heaps(void)
{
	for (unsigned i = 0; i < MIN(created, MAX_HEAPS); i++) {
		AHeapInfo *heap = &heaps[i];
		heap->recording = false;
		if (atomic_exchange(&heap->enabled, false) && heap->on_disable)
			heap->on_disable(heap->disable_data,
					 &(AHeapProfileDisableCallbackInfo){ 0 });
	}
}

CLIENT_EXTENSION(named_heaps) = { .start = start_heaps, .stop = stop_heaps };

EXPORT AHeapInfo *AHeapInfo_create(const char *name)
{
	if (!name || strnlen(name, WIRE_NAME_BYTES) == WIRE_NAME_BYTES || created >= MAX_HEAPS)
		return NULL;
	unsigned index = created++;
	if (index >= MAX_HEAPS)
		return NULL;
	memcpy(heaps[index].name, name, strlen(name) + 1);
	return &heaps[index];
}

EXPORT AHeapInfo *AHeapInfo_setEnabledCallback(AHeapInfo *heap, AHeapInfo_EnableCallback callback,
					       void *data)
{
	if (!heap || heap->registered)
		return NULL;
	heap->on_enable = callback;
	heap->enable_data = data;
	return heap;
}

EXPORT AHeapInfo *AHeapInfo_setDisabledCallback(AHeapInfo *heap, AHeapInfo_DisableCallback callback,
						void *data)
{
	if (!heap || heap->registered)
		return NULL;
	heap->on_disable = callback;
	heap->disable_data = data;
	return heap;
}

EXPORT uint64_t
AHeapProfileEnableCallbackInfo_getSamplingInterval(const AHeapProfileEnableCallbackInfo *info)
{
	return info->interval;
}

EXPORT uint32_t AHeapProfile_registerHeap(AHeapInfo *heap)
{
	if (!heap)
		return 0;
	// Once before, so that a session that starts just now does not announce it as well.
	client_session();
	bool is_new = !atomic_exchange(&heap->registered, true);
	struct session *session = client_current_session();
	if (is_new && session)
		announce(session, heap);
	return (uint32_t)(heap - heaps) + 1;
}

// Where a report goes. The interval is 0 if the heap is not being recorded.
struct target {
	struct session *session;
	unsigned heap;
	uint64_t interval;
};

static struct target find_target(struct session *session, uint32_t heap_id)
{
	if (!session || heap_id - 1 >= MAX_HEAPS || !heaps[heap_id - 1].recording)
		return (struct target){ 0 };
	unsigned heap = wire_heap(&heaps[heap_id - 1]);
	return (struct target){ session, heap, session_interval(session, heap) };
}

struct filter_place {
	struct filter_slot *slot;
	uint64_t key, bit;
};

static struct filter_place filter_place(uint32_t heap_id, uint64_t id)
{
	uint64_t hash = hash_u64(hash_u64(id) + heap_id);
	return (struct filter_place){ &sampled_ids[hash / 64 % FILTER_SLOTS], hash ? hash : 1,
				      UINT64_C(1) << (hash % 64) };
}

static void filter_add(struct filter_place place)
{
	uint64_t found = 0;
	if (!atomic_compare_exchange_strong_explicit(&place.slot->key, &found, place.key,
						     memory_order_relaxed, memory_order_relaxed) &&
	    found != place.key)
		atomic_fetch_or_explicit(&place.slot->overflow, place.bit, memory_order_relaxed);
}

// Returns whether the id may have been sampled.
static bool filter_take(struct filter_place place)
{
	if (atomic_load_explicit(&place.slot->key, memory_order_relaxed) != place.key)
		return atomic_load_explicit(&place.slot->overflow, memory_order_relaxed) &
		       place.bit;
	atomic_store_explicit(&place.slot->key, 0, memory_order_relaxed);
	return true;
}

static bool is_picked(uint64_t size, uint64_t interval)
{
	interval = MIN(interval, SAMPLER_MAX_INTERVAL);
	if (size >= interval || interval == 1)
		return true;
	if (UNLIKELY(!sampler.random)) {
		sampler.random = monotonic_ns() ^ hash_u64((uintptr_t)&sampler);
		sampler.countdown = sampler_draw_gap(&sampler.random, 1 << SHARE_BITS);
	}
	sampler.countdown -= (int64_t)(((size << SHARE_BITS) + interval / 2) / interval);
	if (LIKELY(sampler.countdown >= 0))
		return false;
	sampler.countdown = sampler_draw_gap(&sampler.random, 1 << SHARE_BITS);
	return true;
}

static __attribute__((noinline)) void record_block(struct target target, uint32_t heap_id,
						   uint64_t id, uint64_t size)
{
	filter_add(filter_place(heap_id, id));
	struct record_alloc record = {
		.header.heap = target.heap,
		.address = id,
		.size = size,
		.interval = target.interval,
	};
	session_send_alloc(target.session, &record, CALLER());
}

EXPORT bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t id, uint64_t size)
{
	struct target target = find_target(client_session(), heap_id);
	if (!target.interval || !is_picked(size, target.interval))
		return false;
	record_block(target, heap_id, id, size);
	return true;
}

EXPORT bool AHeapProfile_reportSample(uint32_t heap_id, uint64_t id, uint64_t size)
{
	struct target target = find_target(client_session(), heap_id);
	if (!target.interval)
		return false;
	target.interval = 1;
	record_block(target, heap_id, id, size);
	return true;
}

EXPORT void AHeapProfile_reportFree(uint32_t heap_id, uint64_t id)
{
	struct target target = find_target(client_current_session(), heap_id);
	if (!target.interval || !filter_take(filter_place(heap_id, id)))
		return;
	struct record_free record = { .header = { .type = RECORD_FREE, .heap = target.heap },
				      .address = id };
	session_send(target.session, &record, sizeof(record));
}

static void take_snapshot(const char *name)
{
	struct session *session = client_session();
	if (session)
		ask_with_name(session, (struct record_header){ .type = RECORD_SNAPSHOT },
			      name ? name : "");
}

EXPORT const struct cairn_functions cairn_functions_v1 = {
	.create = AHeapInfo_create,
	.set_enabled_callback = AHeapInfo_setEnabledCallback,
	.set_disabled_callback = AHeapInfo_setDisabledCallback,
	.sampling_interval = AHeapProfileEnableCallbackInfo_getSamplingInterval,
	.register_heap = AHeapProfile_registerHeap,
	.report_allocation = AHeapProfile_reportAllocation,
	.report_sample = AHeapProfile_reportSample,
	.report_free = AHeapProfile_reportFree,
	.snapshot = take_snapshot,
};
