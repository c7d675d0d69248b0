#include "client/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "client/session.h"
#include "client/steps.h"
#include "client/walk.h"
#include "wire/rule_table.h"

enum {
	WAYS = 4
};

struct object {
	uint64_t start, end, bias;
	const char *path;
	const ElfW(Phdr) * segments;
	size_t segment_count;
};

struct build_id {
	const uint8_t *bytes;
	uint32_t size;
};

extern HIDDEN const char __ehdr_start[], _end[]; // NOLINT: the linker's names.

static struct object fixed[MAX_FIXED_MODULES] LARGE;
static size_t fixed_count;
static _Atomic uint64_t unload_epoch;

bool modules_is_own(uint64_t address)
{
	return address >= (uint64_t)__ehdr_start && address < (uint64_t)_end;
}

static bool holds(const struct object *object, uint64_t address)
{
	return address >= object->start && address < object->end;
}

static int add_fixed(struct dl_phdr_info *info, size_t size, void *nothing_loaded_yet)
{
	(void)size;
	struct object object = { UINT64_MAX,	  0,
				 info->dlpi_addr, info->dlpi_name,
				 info->dlpi_phdr, info->dlpi_phnum };
	for (size_t i = 0; i < object.segment_count; i++) {
		const ElfW(Phdr) *segment = &object.segments[i];
		if (segment->p_type != PT_LOAD)
			continue;
		uint64_t start = object.bias + segment->p_vaddr;
		object.start = MIN(object.start, start / PAGE_BYTES * PAGE_BYTES);
		object.end = MAX(object.end, start + segment->p_memsz);
	}
	// The executable comes first.
	if (*(bool *)nothing_loaded_yet || !fixed_count || modules_is_own(object.start) ||
	    holds(&object, (uint64_t)dl_iterate_phdr) || object.bias == _r_debug.r_ldbase)
		fixed[fixed_count++] = object;
	return fixed_count == MAX_FIXED_MODULES;
}

void modules_init(bool nothing_loaded_yet)
{
	dl_iterate_phdr(add_fixed, &nothing_loaded_yet);
}

static struct build_id find_in_notes(const uint8_t *notes, uint64_t size, uint64_t alignment)
{
	for (uint64_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
		const ElfW(Nhdr) *note = (const void *)(notes + at);
		uint64_t value_at = align_up(at + sizeof(*note) + note->n_namesz, alignment);
		if (value_at + note->n_descsz > size)
			break;
		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof("GNU") &&
		    !memcmp(note + 1, "GNU", sizeof("GNU")) &&
		    note->n_descsz <= WIRE_BUILD_ID_BYTES)
			return (struct build_id){ notes + value_at, note->n_descsz };
		at = align_up(value_at + note->n_descsz, alignment);
	}
	return (struct build_id){ NULL, 0 };
}

static bool is_loaded(const struct object *object, const ElfW(Phdr) * part)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) &&
		    part->p_vaddr >= segment->p_vaddr &&
		    part->p_vaddr + part->p_filesz <= segment->p_vaddr + segment->p_filesz)
			return true;
	}
	return false;
}

static struct build_id find_build_id(const struct object *object)
{
	struct build_id id = { NULL, 0 };
	for (size_t i = 0; i < object->segment_count && !id.size; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];
		if (segment->p_type == PT_NOTE && is_loaded(object, segment))
			id = find_in_notes((const uint8_t *)(object->bias + segment->p_vaddr),
					   segment->p_filesz, segment->p_align == 8 ? 8 : 4);
	}
	return id;
}

// Returns false if the engine was not told, or did not answer.
static bool announce(struct session *session, const struct object *object, struct build_id id,
		     uint64_t *key_ret)
{
	struct record_module record = {
		.header.type = RECORD_MODULE,
		.start = object->start,
		.end = object->end,
		.bias = object->bias,
		.build_id_size = id.size,
	};
	*key_ret = 0;
	if (id.size) {
		memcpy(record.build_id, id.bytes, id.size);
		*key_ret = rule_module_key(id.bytes, id.size);
	} else if (!(record.ticket = ring_take_ticket(&session->ring))) {
		return false;
	}
	if (session_send_with_path(session, &record, sizeof(record), object->path))
		return id.size || ring_await(&session->ring, record.ticket, key_ret);
	ring_drop_ticket(&session->ring, record.ticket);
	return false;
}

static void use_fixed(struct session *session, size_t index, struct module *module)
{
	static const uint64_t no_key = UINT64_MAX; // Announced, but the engine has no file.
	const struct object *object = &fixed[index];
	_Atomic uint64_t *known = &session->tables->modules.fixed_keys[index];
	if (UNLIKELY(!session->uncached_steps))
		fault_in_for_writing(known);
	// Acquire and release: a sample is claimed after the record of its modules.
	uint64_t key = atomic_load_explicit(known, memory_order_acquire);
	if (!key && announce(session, object, find_build_id(object), &key))
		atomic_store_explicit(known, key ? key : no_key, memory_order_release);
	*module = (struct module){ object->start, object->end, object->bias,
				   key == no_key ? 0 : key, false };
}

// Sums up what is at the object's address now. Only its first page is sure to be mapped, so an
// object with no build id there goes by its path and by whether anything has been unloaded.
static uint64_t identity(const struct object *object, uint64_t build_id_offset, uint64_t key)
{
	uint64_t sum = walk_mix(walk_mix(object->start, object->end), key);
	if (!build_id_offset) {
		for (const char *c = object->path; *c; c++)
			sum = walk_mix(sum, (uint8_t)*c);
		return walk_mix(sum, unload_epoch) | 1;
	}
	uint64_t words[2];
	memcpy(words, (const char *)object->start + build_id_offset, sizeof(words));
	return walk_mix(walk_mix(sum, words[0]), words[1]) | 1;
}

static struct loaded_module *first_way(struct session *session, uint64_t start)
{
	size_t set = (walk_mix(0, start) >> 8) % (LOADED_MODULE_SLOTS / WAYS);
	return &session->tables->modules.loaded[set * WAYS];
}

static bool recall(struct session *session, const struct object *object, uint64_t *key_ret)
{
	struct loaded_module *slot = first_way(session, object->start);
	for (int way = 0; way < WAYS; way++, slot++) {
		if (slot->start != object->start)
			continue;
		uint64_t check = slot->check;
		*key_ret = slot->key;
		if (check == identity(object, slot->build_id_offset, *key_ret))
			return true;
	}
	return false;
}

static void remember(struct session *session, const struct object *object, struct build_id id,
		     uint64_t key)
{
	struct loaded_module *ways = first_way(session, object->start);
	struct loaded_module *slot = &ways[key % WAYS];
	for (int way = 0; way < WAYS; way++) {
		if (!ways[way].start)
			slot = &ways[way];
	}
	uint64_t offset = (uint64_t)id.bytes - object->start;
	if (!id.size || offset > PAGE_BYTES - 2 * sizeof(uint64_t))
		offset = 0;
	slot->end = object->end;
	slot->key = key;
	slot->build_id_offset = offset;
	slot->check = identity(object, offset, key);
	slot->start = object->start;
}

// Whatever was known about this range was about some other object.
static void forget_range(struct session *session, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < LOADED_MODULE_SLOTS; i++) {
		struct loaded_module *slot = &session->tables->modules.loaded[i];
		if (slot->start < end && slot->end > start)
			slot->start = slot->end = 0;
	}
	steps_forget_range(session, start, end);
}

static void find_segments(struct object *object)
{
	const ElfW(Ehdr) *header = (const void *)object->start;
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff > PAGE_BYTES ||
	    header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > PAGE_BYTES)
		return;
	object->segments = (const void *)(object->start + header->e_phoff);
	object->segment_count = header->e_phnum;
}

static __attribute__((noinline)) uint64_t meet(struct session *session, struct object *object)
{
	uint64_t key;
	find_segments(object);
	struct build_id id = find_build_id(object);
	forget_range(session, object->start, object->end);
	if (announce(session, object, id, &key))
		remember(session, object, id, key);
	return key;
}

bool modules_find_unloadable(struct session *session, uint64_t address, struct module *module)
{
	struct dl_find_object found;
	if (_dl_find_object((void *)address, &found) != 0)
		return false;
	struct object object = {
		.start = (uint64_t)found.dlfo_map_start,
		.end = (uint64_t)found.dlfo_map_end,
		.bias = found.dlfo_link_map->l_addr,
		.path = found.dlfo_link_map->l_name,
	};
	*module = (struct module){ object.start, object.end, object.bias, 0, true };
	if (!recall(session, &object, &module->key))
		module->key = meet(session, &object);
	return true;
}

bool modules_find(struct session *session, uint64_t address, struct module *module)
{
	for (size_t i = 0; i < fixed_count; i++) {
		if (holds(&fixed[i], address)) {
			use_fixed(session, i, module);
			return true;
		}
	}
	return modules_find_unloadable(session, address, module);
}

// Before, for a library that is loaded in its place at once; after, for its destructors' stacks.
EXPORT int dlclose(void *handle)
{
	unload_epoch++;
	int result = CLIENT_NEXT(dlclose)(handle);
	unload_epoch++;
	return result;
}
