#include "client/allocator.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>

#include "client/malloc_heap.h"
#include "client/modules.h"
#include "client/redirect.h"

extern HIDDEN struct next_function __start_cairn_next[], __stop_cairn_next[];

static struct allocator foreign;
static atomic_bool resolved, loaded_late, serves_libc_names, interposed;

// What next_allocator holds at first, and once an allocator has turned out to be foreign.
#define DEFINE_STAND_INS(name, type, parameters, arguments)                                \
	static type first_##name parameters                                                \
	{                                                                                  \
		allocator_resolve();                                                       \
		return next_allocator.name arguments;                                      \
	}                                                                                  \
	static type guarded_##name parameters                                              \
	{                                                                                  \
		CLEANUP(allocator_leave) struct allocator_guard guard = allocator_enter(); \
		(void)guard;                                                               \
		return foreign.name arguments;                                             \
	}
EACH_ALLOCATOR_FUNCTION(DEFINE_STAND_INS)

#define FIRST(name, ...) .name = first_##name,
struct allocator next_allocator = { EACH_ALLOCATOR_FUNCTION(FIRST) };

static void *first_programs_realloc(void *block, size_t size)
{
	allocator_resolve();
	return programs_realloc(block, size);
}

void *(*programs_realloc)(void *, size_t) = first_programs_realloc;

static const struct link_map *object_of(const void *address)
{
	struct dl_find_object found;
	return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

static const struct link_map *libc_object(void)
{
	return object_of(gnu_get_libc_version());
}

// Preloaded or linked in, the client is ahead of libc in the loader's list.
static bool comes_after_libc(void)
{
	const struct link_map *libc = libc_object();
	for (const struct link_map *map = object_of(&foreign); map; map = map->l_prev) {
		if (map == libc)
			return true;
	}
	return false;
}

static void *find_next(const char *name)
{
	void *found = loaded_late ? redirect_original(name) : NULL;
	if (found)
		return found;
	found = dlsym(loaded_late ? RTLD_DEFAULT : RTLD_NEXT, name);
	return loaded_late && modules_is_own((uint64_t)found) ? dlsym(RTLD_NEXT, name) : found;
}

// An executable that takes malloc's address has an undefined symbol for it, whose value dlsym()
// finds.
static bool is_hook_or_stub(void *function)
{
	Dl_info info;
	const ElfW(Sym) *symbol = NULL;
	return modules_is_own((uint64_t)function) ||
	       (dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
		symbol->st_shndx == SHN_UNDEF);
}

// The lookups that come first cannot fail, and only a failing dlsym() allocates.
void allocator_resolve(void)
{
	if (resolved)
		return;
	loaded_late = comes_after_libc();
#define RESOLVE(name, ...) next_allocator.name = find_next(#name);
	EACH_ALLOCATOR_FUNCTION(RESOLVE)
	serves_libc_names = find_next("__libc_malloc") == next_allocator.malloc;
	interposed = !loaded_late && is_hook_or_stub(dlsym(RTLD_DEFAULT, "malloc"));
	programs_realloc = loaded_late ? (void *)realloc : dlsym(RTLD_DEFAULT, "realloc");
	resolved = true;
}

void allocator_guard_if_foreign(void)
{
	foreign = next_allocator;
#define GUARD(name, ...)                              \
	if (object_of(foreign.name) != libc_object()) \
		next_allocator.name = guarded_##name;
	EACH_ALLOCATOR_FUNCTION(GUARD)
	// Freeing allocates nothing, and is half of all calls.
	next_allocator.free = foreign.free;
}

bool allocator_is_glibcs(void)
{
	allocator_resolve();
#define IS_GLIBCS(name, ...) object_of(next_allocator.name) == libc_object() &&
	return EACH_ALLOCATOR_FUNCTION(IS_GLIBCS) true;
}

bool allocator_serves_libc_names(void)
{
	allocator_resolve();
	return serves_libc_names;
}

bool allocator_is_interposed(void)
{
	return interposed;
}

bool client_loaded_late(void)
{
	allocator_resolve();
	return loaded_late;
}

void *client_next(struct next_function *function)
{
	void *found = atomic_load_explicit(&function->address, memory_order_relaxed);
	if (LIKELY(found))
		return found;
	allocator_resolve();
	found = find_next(function->name);
	atomic_store_explicit(&function->address, found, memory_order_relaxed);
	return found;
}

void allocator_find_next_functions(void)
{
	for (struct next_function *each = __start_cairn_next; each < __stop_cairn_next; each++)
		client_next(each);
}
