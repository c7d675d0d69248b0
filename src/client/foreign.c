// Finds the foreign allocator and puts hooks on its own entry points.
//
// The client cannot simply export their names: programs test for mallocx or mi_malloc to learn
// which allocator they have, and operator new would be slower for all who use glibc's. So it
// changes the addresses in the allocator's symbol table, which serves lazy binding, dlsym() and
// libraries loaded later, and in the slots that the loader has already filled. The allocator's own
// slots are tied to the real functions, so that a block passes through exactly one hook.
#include "client/foreign.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

enum search_state {
	UNSEARCHED,
	SEARCHING,
	SEARCHED
};

static _Atomic enum search_state state;
static struct loaded_object allocator;

// A library that merely has an allocator inside it calls that directly, and is not one.
static bool is_known_allocator(const struct loaded_object *object)
{
	const char *slash = strrchr(object->path, '/');
	return strstr(slash ? slash : object->path, "malloc") &&
	       (loaded_object_symbol(object, "mallocx") ||
		loaded_object_symbol(object, "tc_malloc") ||
		loaded_object_symbol(object, "mi_malloc"));
}

// A known allocator is preferred to whatever else defines malloc, which may only wrap it.
static bool consider(const struct loaded_object *object, void *context)
{
	bool *has_seen_malloc = context;
	if (!object->path[0])
		return false;
	if (is_known_allocator(object)) {
		allocator = *object;
		return true;
	}
	if (!*has_seen_malloc && loaded_object_symbol(object, "malloc")) {
		*has_seen_malloc = true;
		if (!loaded_object_symbol(object, "gnu_get_libc_version"))
			allocator = *object;
	}
	return false;
}

const struct loaded_object *foreign_allocator(void)
{
	enum search_state expected = UNSEARCHED;
	if (UNLIKELY(state == UNSEARCHED) &&
	    atomic_compare_exchange_strong(&state, &expected, SEARCHING)) {
		loaded_objects_each(consider, &(bool){ false });
		state = SEARCHED;
	}
	return state == SEARCHED && allocator.symbols ? &allocator : NULL;
}

static struct entry_point find_entry_point(const char *name)
{
	for (size_t i = 0;; i++) {
		struct entry_point entry = foreign_entry_point(i);
		if (!entry.name || strcmp(entry.name, name) == 0)
			return entry;
	}
}

struct lookup {
	const char *name;
	void *found;
};

static bool look_up(const struct loaded_object *object, void *context)
{
	struct lookup *lookup = context;
	lookup->found = loaded_object_function(object, lookup->name);
	return lookup->found;
}

static bool allocates(const char *name)
{
	static const char names[][16] = {
		"malloc", "calloc", "realloc", "memalign", "aligned_alloc", "posix_memalign",
	};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return find_entry_point(name).name;
}

static void tie_own_slot(const struct loaded_object *object, uintptr_t *slot, const char *name)
{
	struct lookup lookup = { .name = name };
	if (allocates(name))
		loaded_objects_each(look_up, &lookup);
	else if (client_loaded_late() && (strcmp(name, "mmap") == 0 || strcmp(name, "mmap64") == 0))
		lookup.found = mmap;
	else if (client_loaded_late() && strcmp(name, "munmap") == 0)
		lookup.found = munmap;
	if (lookup.found)
		loaded_object_store(object, slot, (uintptr_t)lookup.found);
}

static void hook_slot(const struct loaded_object *object, uintptr_t *slot, const char *name)
{
	if (!loaded_object_contains(&allocator, *slot))
		return;
	struct entry_point entry = find_entry_point(name);
	if (entry.name && *slot == (uintptr_t)*entry.original)
		loaded_object_store(object, slot, (uintptr_t)entry.hook);
}

static bool hook_slots(const struct loaded_object *object, void *context)
{
	(void)context;
	// An object that another thread is still loading is not found yet, and is the loader's.
	struct dl_find_object found;
	if (object->start != allocator.start && _dl_find_object((void *)object->start, &found) == 0)
		loaded_object_each_slot(object, hook_slot);
	return false;
}

static void hook_entry_points(void)
{
	if (!foreign_allocator())
		return;
	// The hooks would outlive an allocator that was unloaded, so it is made to stay.
	if (client_loaded_late() &&
	    !dlopen(allocator.path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		return;
	loaded_object_each_slot(&allocator, tie_own_slot);
	struct entry_point entry;
	for (size_t i = 0; (entry = foreign_entry_point(i)).name; i++) {
		Elf64_Sym *symbol = loaded_object_symbol(&allocator, entry.name);
		if (!symbol)
			continue;
		*entry.original = (void *)(allocator.bias + symbol->st_value);
		loaded_object_store(&allocator, &symbol->st_value,
				    (uintptr_t)entry.hook - allocator.bias);
	}
	loaded_objects_each(hook_slots, NULL);
}

CLIENT_EXTENSION(foreign_hooks) = { .init = hook_entry_points };
