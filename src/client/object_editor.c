#include "client/object_editor.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/syscall.h"
#include "client/state.h"

struct pages {
	struct object_range range;
	int protection;
};

static struct pages unsealed;

static uintptr_t page_of(uintptr_t address)
{
	return address - address % PAGE_BYTES;
}

static bool holds(struct object_range range, const void *word)
{
	return (uintptr_t)word >= range.start && (uintptr_t)word < range.end;
}

struct object_range object_relro(const struct loaded_object *object)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];
		uintptr_t start = object->bias + segment->p_vaddr;
		if (segment->p_type == PT_GNU_RELRO)
			return (struct object_range){ page_of(start),
						      page_of(start + segment->p_memsz) };
	}
	return (struct object_range){ 0 };
}

struct loaded_object object_of_map(const struct link_map *map)
{
	struct loaded_object object = { .bias = map->l_addr };
	for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
		uintptr_t value = entry->d_un.d_ptr;
		void *pointer = (void *)(value < object.bias ? value + object.bias : value);
		if (entry->d_tag == DT_SYMTAB)
			object.symbols = pointer;
		else if (entry->d_tag == DT_STRTAB)
			object.names = pointer;
		else if (entry->d_tag == DT_GNU_HASH)
			object.gnu_hash = pointer;
	}
	return object;
}

// The table ends with the last chain.
size_t object_symbol_count(const struct loaded_object *object)
{
	const uint32_t *table = object->gnu_hash;
	if (!table)
		return 0;
	const uint32_t *buckets = table + 4 + (size_t)2 * table[2], *chains = buckets + table[0];
	uint32_t last = 0;
	for (const uint32_t *bucket = buckets; bucket < chains; bucket++)
		last = MAX(last, *bucket);
	while (last && !(chains[last - table[1]] & 1))
		last++;
	return last + 1;
}

static struct pages pages_around(const struct loaded_object *object, const uintptr_t *word)
{
	struct object_range relro = object_relro(object);
	if (holds(relro, word))
		return (struct pages){ relro, PROT_READ };
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];
		uintptr_t start = object->bias + segment->p_vaddr;
		struct object_range range = { start, start + segment->p_memsz };
		if (segment->p_type != PT_LOAD || !holds(range, word))
			continue;
		// Code may have pages that the program has unmapped, moved or made writable.
		if (segment->p_flags & PF_X)
			range = (struct object_range){ (uintptr_t)word, (uintptr_t)(word + 1) };
		return (struct pages){ { page_of(range.start), align_up(range.end, PAGE_BYTES) },
				       PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
					       (segment->p_flags & PF_X ? PROT_EXEC : 0) };
	}
	return (struct pages){ 0 };
}

static bool protect(const struct pages *pages, int extra)
{
	return RAW_SYSCALL(SYS_mprotect, pages->range.start, pages->range.end - pages->range.start,
			   pages->protection | extra) == 0;
}

static bool make_writable(const struct loaded_object *object, const uintptr_t *word)
{
	struct pages pages = pages_around(object, word);
	if (holds(unsealed.range, word) || (pages.protection & PROT_WRITE))
		return true;
	object_edit_finish();
	if (!pages.protection || !protect(&pages, PROT_WRITE))
		return false;
	unsealed = pages;
	return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it.
void object_edit(const struct loaded_object *object, uintptr_t *word, uintptr_t old,
		 uintptr_t value)
{
	if (make_writable(object, word))
		__atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_RELEASE,
					    __ATOMIC_RELAXED);
}

void object_edit_finish(void)
{
	if (unsealed.protection)
		protect(&unsealed, 0);
	unsealed = (struct pages){ 0 };
}
