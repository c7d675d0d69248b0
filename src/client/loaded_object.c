#include "client/loaded_object.h"

#include <string.h>
#include <sys/mman.h>

#include "arch/syscall.h"
#include "client/sandbox.h"
#include "client/state.h"

// The loader adds the bias to the entries of every dynamic section that it can write to.
static void *dynamic_pointer(const struct loaded_object *object, const Elf64_Dyn *entry)
{
	uintptr_t address = entry->d_un.d_ptr;
	return (void *)(loaded_object_contains(object, address) ? address : address + object->bias);
}

static void read_dynamic(struct loaded_object *object, const Elf64_Dyn *entry)
{
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_SYMTAB)
			object->symbols = dynamic_pointer(object, entry);
		else if (entry->d_tag == DT_STRTAB)
			object->names = dynamic_pointer(object, entry);
		else if (entry->d_tag == DT_GNU_HASH)
			object->gnu_hash = dynamic_pointer(object, entry);
		else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
			object->relocations[entry->d_tag == DT_JMPREL] =
				dynamic_pointer(object, entry);
		else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
			object->relocation_counts[entry->d_tag == DT_PLTRELSZ] =
				entry->d_un.d_val / sizeof(Elf64_Rela);
	}
}

struct visitor {
	bool (*visit)(const struct loaded_object *object, void *context);
	void *context;
};

static int visit_object(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)size;
	const struct visitor *visitor = data;
	struct loaded_object object = {
		.path = info->dlpi_name,
		.bias = info->dlpi_addr,
		.start = UINTPTR_MAX,
		.segments = info->dlpi_phdr,
		.segment_count = info->dlpi_phnum,
	};
	const Elf64_Dyn *dynamic = NULL;
	for (size_t i = 0; i < object.segment_count; i++) {
		const Elf64_Phdr *segment = &object.segments[i];
		uintptr_t start = object.bias + segment->p_vaddr;
		if (segment->p_type == PT_DYNAMIC)
			dynamic = (const Elf64_Dyn *)start;
		if (segment->p_type == PT_LOAD) {
			object.start = MIN(object.start, start);
			object.end = MAX(object.end, start + segment->p_memsz);
		}
	}
	read_dynamic(&object, dynamic);
	if (!object.symbols || !object.names ||
	    loaded_object_contains(&object, (uintptr_t)visit_object))
		return 0;
	return visitor->visit(&object, visitor->context);
}

void loaded_objects_each(bool (*visit)(const struct loaded_object *object, void *context),
			 void *context)
{
	dl_iterate_phdr(visit_object, &(struct visitor){ visit, context });
}

Elf64_Sym *loaded_object_symbol(const struct loaded_object *object, const char *name)
{
	const uint32_t *table = object->gnu_hash;
	if (!table || !table[0])
		return NULL;
	uint32_t hash = 5381;
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
	const uint32_t *buckets = table + 4 + (size_t)2 * filter_words;
	const uint32_t *chains = buckets + bucket_count;
	for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
		Elf64_Sym *symbol = &object->symbols[index];
		uint32_t link = chains[index - first_hashed];
		if ((link | 1) == (hash | 1) && symbol->st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    strcmp(object->names + symbol->st_name, name) == 0)
			return symbol;
		if (link & 1)
			break;
	}
	return NULL;
}

void *loaded_object_function(const struct loaded_object *object, const char *name)
{
	const Elf64_Sym *symbol = loaded_object_symbol(object, name);
	return symbol ? (void *)(object->bias + symbol->st_value) : NULL;
}

void loaded_object_each_slot(const struct loaded_object *object,
			     void (*visit)(const struct loaded_object *object, uintptr_t *slot,
					   const char *name))
{
	for (size_t table = 0; table < ARRAY_SIZE(object->relocations); table++) {
		const Elf64_Rela *relocations = object->relocations[table];
		for (size_t i = 0; relocations && i < object->relocation_counts[table]; i++) {
			uint64_t type = ELF64_R_TYPE(relocations[i].r_info);
			const Elf64_Sym *symbol =
				&object->symbols[ELF64_R_SYM(relocations[i].r_info)];
			uintptr_t slot = object->bias + relocations[i].r_offset;
			if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
			     type == R_X86_64_64) &&
			    slot % sizeof(slot) == 0)
				visit(object, (uintptr_t *)slot, object->names + symbol->st_name);
		}
	}
}

static int protection_of(const struct loaded_object *object, uintptr_t address)
{
	int protection = PROT_READ;
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];
		uintptr_t start = object->bias + segment->p_vaddr;
		uintptr_t end = start + segment->p_memsz;
		if (address < start - start % PAGE_BYTES)
			continue;
		// The loader leaves a page that is only partly RELRO writable.
		if (segment->p_type == PT_GNU_RELRO && address < end - end % PAGE_BYTES)
			return PROT_READ;
		if (segment->p_type == PT_LOAD && address < end)
			protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				     (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return protection;
}

void loaded_object_store(const struct loaded_object *object, uintptr_t *word, uintptr_t value)
{
	uintptr_t page = (uintptr_t)word - (uintptr_t)word % PAGE_BYTES;
	int protection = protection_of(object, (uintptr_t)word);
	bool is_sealed = !(protection & PROT_WRITE);
	if (*word == value || (is_sealed && (!sandbox_allows(SYS_mprotect) ||
					     RAW_SYSCALL(SYS_mprotect, page, PAGE_BYTES,
							 protection | PROT_WRITE) != 0)))
		return;
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
	if (is_sealed)
		RAW_SYSCALL(SYS_mprotect, page, PAGE_BYTES, protection);
}
