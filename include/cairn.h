/* Tells cairn about a program's own heaps (arenas, pools), and takes named snapshots.
 *
 * Include this file and link nothing. Without cairn's client in the process each call is one
 * branch and does nothing. The AHeap functions are those of Perfetto's heap_profile.h, so code
 * written for heapprofd needs only this header in place of that one.
 *
 *     uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("com.example.pool"));
 *     AHeapProfile_reportAllocation(heap, (uintptr_t)block, size);
 *     AHeapProfile_reportFree(heap, (uintptr_t)block);
 *
 * All functions may be called from any thread, and none allocates from the program's heap.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef CAIRN_H
#define CAIRN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The room for the name of a heap or a snapshot, with its NUL. */
#define HEAPPROFD_HEAP_NAME_SZ 64

typedef struct AHeapInfo AHeapInfo;
typedef struct AHeapProfileEnableCallbackInfo AHeapProfileEnableCallbackInfo;
typedef struct AHeapProfileDisableCallbackInfo AHeapProfileDisableCallbackInfo;

/* Callbacks run on whichever thread notices the change, which may be inside malloc() or a call that
 * reports a block. They must not take a lock that such a thread can hold. */
typedef void (*AHeapInfo_EnableCallback)(void *data, const AHeapProfileEnableCallbackInfo *info);
typedef void (*AHeapInfo_DisableCallback)(void *data, const AHeapProfileDisableCallbackInfo *info);

/* How the functions below reach the client. Not for direct use. */
struct cairn_functions {
	AHeapInfo *(*create)(const char *);
	AHeapInfo *(*set_enabled_callback)(AHeapInfo *, AHeapInfo_EnableCallback, void *);
	AHeapInfo *(*set_disabled_callback)(AHeapInfo *, AHeapInfo_DisableCallback, void *);
	uint64_t (*sampling_interval)(const AHeapProfileEnableCallbackInfo *);
	uint32_t (*register_heap)(AHeapInfo *);
	bool (*report_allocation)(uint32_t, uint64_t, uint64_t);
	bool (*report_sample)(uint32_t, uint64_t, uint64_t);
	void (*report_free)(uint32_t, uint64_t);
	void (*snapshot)(const char *);
};

#ifndef CAIRN_DECLARE_ONLY

static inline const struct cairn_functions *cairn_client(void)
{
	const struct cairn_functions *client = NULL;
#if defined(__GNUC__) && defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
	/* A weak reference written in C would be settled at link time in a program that is not
	 * position-independent. This one is left to the loader. */
	__asm__(".weak cairn_functions_v1\n\t"
		"{movq cairn_functions_v1@GOTPCREL(%%rip), %0"
		"|mov %0, QWORD PTR cairn_functions_v1@GOTPCREL[rip]}"
		: "=r"(client));
#endif
	return client;
}

/* Describes a heap. The name is copied. Returns NULL, which the other functions accept, if the name
 * is too long, if there are 255 heaps already, or without the client. */
static inline AHeapInfo *AHeapInfo_create(const char *name)
{
	const struct cairn_functions *client = cairn_client();
	return client ? client->create(name) : NULL;
}

/* Sets what to call just before the heap starts to be recorded, which may be while it is being
 * registered. Returns `heap`, or NULL if that is registered already. */
static inline AHeapInfo *AHeapInfo_setEnabledCallback(AHeapInfo *heap,
						      AHeapInfo_EnableCallback callback, void *data)
{
	const struct cairn_functions *client = cairn_client();
	return client ? client->set_enabled_callback(heap, callback, data) : NULL;
}

/* The same for when a recording has ended. */
static inline AHeapInfo *
AHeapInfo_setDisabledCallback(AHeapInfo *heap, AHeapInfo_DisableCallback callback, void *data)
{
	const struct cairn_functions *client = cairn_client();
	return client ? client->set_disabled_callback(heap, callback, data) : NULL;
}

/* The mean number of bytes between the heap's samples. For use inside the callback. */
static inline uint64_t
AHeapProfileEnableCallbackInfo_getSamplingInterval(const AHeapProfileEnableCallbackInfo *info)
{
	const struct cairn_functions *client = cairn_client();
	return client ? client->sampling_interval(info) : 0;
}

/* Returns the heap's id, which lasts as long as the process. NULL gives 0, which records nothing.
 */
static inline uint32_t AHeapProfile_registerHeap(AHeapInfo *heap)
{
	const struct cairn_functions *client = cairn_client();
	return client ? client->register_heap(heap) : 0;
}

/* Reports a block, under any id that no live block of this heap has. Returns whether it was
 * sampled. */
static inline bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t block_id, uint64_t size)
{
	const struct cairn_functions *client = cairn_client();
	return client && client->report_allocation(heap_id, block_id, size);
}

/* Reports a block that the program has sampled itself, standing for `size` bytes. Returns whether
 * the heap is being recorded. */
static inline bool AHeapProfile_reportSample(uint32_t heap_id, uint64_t block_id, uint64_t size)
{
	const struct cairn_functions *client = cairn_client();
	return client && client->report_sample(heap_id, block_id, size);
}

/* Call it before the id can be given to another block. Unknown ids are ignored. */
static inline void AHeapProfile_reportFree(uint32_t heap_id, uint64_t block_id)
{
	const struct cairn_functions *client = cairn_client();
	if (client)
		client->report_free(heap_id, block_id);
}

/* Takes a snapshot of this process's heaps, which `cairn report --at NAME` selects, and waits until
 * it is taken. A name that is too long is cut. */
static inline void cairn_snapshot(const char *name)
{
	const struct cairn_functions *client = cairn_client();
	if (client)
		client->snapshot(name);
}

#endif

#ifdef __cplusplus
}
#endif

#endif
