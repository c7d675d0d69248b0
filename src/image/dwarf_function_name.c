#include "base/buf.h"
#include "image/demangle.h"
#include "image/dwarf_unit.h"
#include "image/private.h"

#include <dwarf.h>

#define MAX_REFERENCES 16
#define MAX_SCOPES 32

// Moves to the entry that this one is an instance or the definition of.
static bool follow_origin(struct dwarf_file *file, Dwarf_Die *die)
{
	Dwarf_Die origin;
	if (!die_follow(file, die, DW_AT_abstract_origin, &origin) &&
	    !die_follow(file, die, DW_AT_specification, &origin))
		return false;
	*die = origin;
	return true;
}

// Moves to the child under which `target` lies.
static bool descend_towards(Dwarf_Die *scope, const Dwarf_Die *target)
{
	Dwarf_Die child, next;
	if (dwarf_child(scope, &child) != 0)
		return false;
	while (dwarf_siblingof(&child, &next) == 0 && next.addr <= target->addr &&
	       next.addr > child.addr)
		child = next;
	*scope = child;
	return child.addr < target->addr;
}

static const char *scope_name(struct dwarf_file *file, Dwarf_Die scope)
{
	int tag = dwarf_tag(&scope);
	if (tag == DW_TAG_lexical_block)
		return NULL;
	const char *name = die_text(&scope, DW_AT_name);
	for (int i = 0; !name && i < MAX_REFERENCES && follow_origin(file, &scope); i++)
		name = die_text(&scope, DW_AT_name);
	if (name)
		return name;
	return tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
}

// gcc gives no mangled name to a function that other units cannot see.
static char *qualify(struct dwarf_file *file, Dwarf_Die *die, const char *name)
{
	struct buf text = { 0 };
	Dwarf_Die scope;
	if (dwarf_diecu(die, &scope, NULL, NULL)) {
		uint64_t language = die_number(&scope, DW_AT_language);
		bool is_c = language == DW_LANG_C89 || language == DW_LANG_C ||
			    language == DW_LANG_C99 || language == DW_LANG_C11;
		bool has_scopes = !is_c && language != DW_LANG_Go;
		for (int i = 0; has_scopes && i < MAX_SCOPES && descend_towards(&scope, die); i++) {
			const char *outer = scope_name(file, scope);
			if (outer)
				buf_printf(&text, "%.*s::", (int)(MAX_NAME_BYTES / MAX_SCOPES),
					   outer);
		}
	}
	buf_append(&text, name, strnlen(name, MAX_NAME_BYTES));
	return buf_take(&text);
}

char *die_function_name(struct dwarf_file *file, Dwarf_Die *start)
{
	Dwarf_Die die = *start;
	const char *name = NULL;
	int followed = 0;
	do {
		const char *mangled = die_text(&die, DW_AT_linkage_name);
		if (!mangled)
			mangled = die_text(&die, DW_AT_MIPS_linkage_name);
		// In C it is an assembler label, such as glibc's __GI_ names.
		if (mangled && (strncmp(mangled, "_Z", 2) == 0 || strncmp(mangled, "_R", 2) == 0)) {
			CLEANUP(drop_free) char *copy = xstrndup(mangled, MAX_NAME_BYTES);
			return demangle(copy);
		}
		if (!name)
			name = die_text(&die, DW_AT_name);
	} while (++followed < MAX_REFERENCES && follow_origin(file, &die));
	return name && name[0] ? qualify(file, &die, name) : NULL;
}
