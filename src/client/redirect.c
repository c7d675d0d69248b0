// Each function that the client exports takes the place of the program's own definition:
//
//   - in the definer's symbol table, which serves lazy binding, dlsym() and libraries loaded later,
//     so dlopen() needs no hook and searches as it always did;
//   - in every slot that the loader has already filled with it, libc's own included.
//
// A call that was bound elsewhere, as with RTLD_DEEPBIND, is left alone, so every hook forwards to
// exactly the function that its caller would have reached. This happens once, in the constructor,
// where the loader's lock keeps other threads from loading and unloading. It is never undone.
#include "client/redirect.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "client/foreign.h"
#include "client/modules.h"
#include "client/object_editor.h"
#include "client/unwatched.h"
#include "wire/attach.h"

enum {
	MAX_REDIRECTIONS = 128
};

struct redirection {
	const char *name;
	uintptr_t original, hook;
};

static struct redirection redirections[MAX_REDIRECTIONS] LARGE;
static size_t redirection_count;
static uintptr_t lowest_original = UINTPTR_MAX, highest_original;

static const struct link_map *own_map(void)
{
	struct dl_find_object self;
	return _dl_find_object(redirections, &self) == 0 ? self.dlfo_link_map : NULL;
}

bool redirect_is_wanted(void)
{
	const struct link_map *map = own_map();
	return map && strcmp(map->l_name, WIRE_ATTACH_LIBRARY) == 0;
}

// An executable that is not position-independent lends its own stub as the address of a function
// that it does not define. The stub jumps through a slot, so a hook that called it would loop.
static bool look_behind_stub(const struct loaded_object *object, void *context)
{
	struct redirection *redirection = context;
	void *defined = loaded_object_function(object, redirection->name);
	if (!object->path[0])
		return defined || !loaded_object_contains(object, redirection->original);
	if (defined)
		redirection->original = (uintptr_t)defined;
	return defined;
}

static void add_redirection(const char *name, uintptr_t hook)
{
	struct redirection redirection = { name, (uintptr_t)dlsym(RTLD_DEFAULT, name), hook };
	if (!redirection.original || modules_is_own(redirection.original))
		return;
	loaded_objects_each(look_behind_stub, &redirection);
	redirections[redirection_count++] = redirection;
	lowest_original = MIN(lowest_original, redirection.original);
	highest_original = MAX(highest_original, redirection.original);
}

static void list_redirections(void)
{
	static bool is_listed;
	if (is_listed || !redirect_is_wanted())
		return;
	is_listed = true;
	struct loaded_object self = object_of_map(own_map());
	size_t count = object_symbol_count(&self);
	for (size_t i = 0; i < count && redirection_count < MAX_REDIRECTIONS; i++) {
		const Elf64_Sym *symbol = &self.symbols[i];
		if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
			add_redirection(self.names + symbol->st_name, self.bias + symbol->st_value);
	}
}

void *redirect_original(const char *name)
{
	list_redirections();
	for (size_t i = 0; i < redirection_count; i++) {
		if (strcmp(redirections[i].name, name) == 0)
			return (void *)redirections[i].original;
	}
	return NULL;
}

// The hook for the function of this address and name, or 0.
static uintptr_t hook_for(uintptr_t address, const char *name)
{
	if (address < lowest_original || address > highest_original)
		return 0;
	for (size_t i = 0; i < redirection_count; i++) {
		if (redirections[i].original == address && strcmp(redirections[i].name, name) == 0)
			return redirections[i].hook;
	}
	return 0;
}

static bool defines_any(const struct loaded_object *object)
{
	for (size_t i = 0; i < redirection_count; i++) {
		if (loaded_object_contains(object, redirections[i].original))
			return true;
	}
	return false;
}

// A function may be listed under several versions.
static bool redirect_definitions(const struct loaded_object *object, void *context)
{
	(void)context;
	size_t count = defines_any(object) ? object_symbol_count(object) : 0;
	for (Elf64_Sym *symbol = object->symbols; count; count--, symbol++) {
		uintptr_t hook =
			hook_for(object->bias + symbol->st_value, object->names + symbol->st_name);
		if (hook && symbol->st_shndx != SHN_UNDEF)
			object_edit(object, &symbol->st_value, symbol->st_value,
				    hook - object->bias);
	}
	object_edit_finish();
	return false;
}

static void redirect_slot(const struct loaded_object *object, uintptr_t *slot, const char *name)
{
	uintptr_t address = __atomic_load_n(slot, __ATOMIC_RELAXED), hook = hook_for(address, name);
	if (hook)
		object_edit(object, slot, address, hook);
}

// The loader keeps pointers of its own to these, with no relocations to show where.
static void redirect_loader(const struct loaded_object *loader)
{
	static const char names[][8] = { "malloc", "calloc", "realloc", "free" };
	struct object_range relro = object_relro(loader);
	for (uintptr_t at = relro.start; at < relro.end; at += sizeof(at)) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			redirect_slot(loader, (uintptr_t *)at, names[i]);
	}
}

static bool redirect_calls(const struct loaded_object *object, void *context)
{
	(void)context;
	if (!foreign_allocator_contains(object->start))
		loaded_object_each_slot(object, redirect_slot);
	if (loaded_object_symbol(object, "__tls_get_addr") &&
	    loaded_object_symbol(object, "_dl_debug_state"))
		redirect_loader(object);
	object_edit_finish();
	return false;
}

// It runs before the other constructors, so that the client starts up unwatched.
__attribute__((constructor(101))) static void redirect(void)
{
	if (!redirect_is_wanted())
		return;
	int saved_errno = errno;
	struct unwatched stretch = unwatched_begin();
	// The client has to be ready first: other threads come to a hook as soon as it is in place.
	client_session();
	list_redirections();
	loaded_objects_each(redirect_definitions, NULL);
	loaded_objects_each(redirect_calls, NULL);
	unwatched_end(&stretch);
	errno = saved_errno;
}
