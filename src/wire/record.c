#include "wire/record.h"

#include <string.h>

static bool ends_within(const char *text, size_t size)
{
	return memchr(text, 0, size) != NULL;
}

static bool sample_is_valid(const union record *record, size_t size, size_t fixed, uint64_t key)
{
	if (size <= fixed)
		return size == fixed && key;
	const struct wire_stack *stack = record_stack(record);
	size_t expected = fixed + sizeof(*stack) + stack->frame_count * sizeof(stack->frames[0]) +
			  (stack->ticket ? sizeof(struct regs) : 0);
	return size == expected && stack->frame_count <= WIRE_MAX_FRAMES && stack->end < STACK_ENDS;
}

static bool path_is_valid(const char *path, size_t size, size_t fixed)
{
	return size > fixed && size - fixed <= WIRE_PATH_BYTES && ends_within(path, size - fixed);
}

static bool module_is_valid(const struct record_module *module, size_t size)
{
	return path_is_valid(module->path, size, sizeof(*module)) && module->start < module->end &&
	       module->build_id_size <= WIRE_BUILD_ID_BYTES;
}

static bool process_is_valid(const struct record_process *process, size_t size)
{
	return path_is_valid(process->path, size, sizeof(*process)) &&
	       process->event < PROCESS_EVENTS && process->obstacle < OBSTACLE_KINDS;
}

bool record_is_valid(const union record *record)
{
	size_t size = record->header.words * sizeof(uint64_t);
	if (record->header.heap >= WIRE_MAX_HEAPS || size > sizeof(*record))
		return false;
	switch (record->header.type) {
	case RECORD_ALLOC:
		return sample_is_valid(record, size, sizeof(record->alloc),
				       record->alloc.stack_key);
	case RECORD_CPU_SAMPLE:
		return sample_is_valid(record, size, sizeof(record->cpu_sample),
				       record->cpu_sample.stack_key);
	case RECORD_FREE:
	case RECORD_UNDO_FREE:
		return size == sizeof(record->free);
	case RECORD_UNMAP:
	case RECORD_OWN_MEMORY:
		return size == sizeof(record->range);
	case RECORD_MODULE:
		return module_is_valid(&record->module, size);
	case RECORD_MISS:
		return size == sizeof(record->miss);
	case RECORD_THREAD:
		return size == sizeof(record->thread) &&
		       ends_within(record->thread.name, sizeof(record->thread.name));
	case RECORD_HEAP:
	case RECORD_SNAPSHOT:
	case RECORD_EXIT:
		return size == sizeof(record->name) &&
		       ends_within(record->name.name, sizeof(record->name.name));
	case RECORD_TIME:
		return size == sizeof(record->time);
	case RECORD_ALLOCATOR:
		return size == sizeof(record->allocator) &&
		       ends_within(record->allocator.name, sizeof(record->allocator.name));
	case RECORD_PROCESS:
		return process_is_valid(&record->process, size);
	default:
		return false;
	}
}
