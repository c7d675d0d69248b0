// A library opened with RTLD_DEEPBIND, and dlsym() on a handle, find malloc in libc without looking
// at preloaded libraries. Their blocks would be missed, and the blocks that they free would show as
// leaks. So before the first dlopen(), libc's own symbols are pointed at the hooks.
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#include "arch/dlopen_hook.h"
#include "client/allocator.h"
#include "client/object_editor.h"
#include "client/sandbox.h"

static atomic_bool has_tried;

static void point_at(const struct loaded_object *libc, const char *name, uintptr_t hook)
{
	Elf64_Sym *symbol = loaded_object_symbol(libc, name);
	if (symbol)
		object_edit(libc, &symbol->st_value, symbol->st_value, hook - libc->bias);
}

static bool edit_if_libc(const struct loaded_object *object, void *context)
{
	(void)context;
	if (!loaded_object_contains(object, (uintptr_t)next_allocator.malloc))
		return false;
#define POINT_AT_HOOK(name, ...) point_at(object, #name, (uintptr_t)(name));
	EACH_ALLOCATOR_FUNCTION(POINT_AT_HOOK)
	object_edit_finish();
	return true;
}

// With another allocator behind the hooks, libc's is a second heap, and must stay one.
void *client_before_dlopen(void)
{
	if (!has_tried && allocator_is_glibcs() && !client_loaded_late() &&
	    sandbox_allows(SYS_mprotect))
		loaded_objects_each(edit_if_libc, NULL);
	has_tried = true;
	return CLIENT_NEXT(dlopen);
}
