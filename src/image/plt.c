// Names x86-64 PLT stubs. Linkers differ in how they order stubs, so the stub's own jump is decoded
// to find its slot in the global offset table, and the relocation of that slot gives the name.
#include "base/reader.h"
#include "image/symbols.h"

#define STUB_BYTES 16

static struct image_bytes find_stub(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];
		uint64_t offset = address - section->sh_addr;
		if (offset >= section->sh_size || !(section->sh_flags & SHF_EXECINSTR))
			continue;
		const char *name = elf_section_name(file, section);
		if (strncmp(name, ".plt", 4) != 0 && strcmp(name, ".iplt") != 0)
			break;
		uint64_t size = section->sh_entsize == 8 ? 8 : STUB_BYTES;
		return bytes_slice(elf_section_bytes(file, section), offset - offset % size, size);
	}
	return (struct image_bytes){ 0 };
}

static bool skip_code(struct reader *code, const char *bytes)
{
	size_t size = strlen(bytes);
	return code->left >= size && memcmp(code->at, bytes, size) == 0 && reader_take(code, size);
}

// Returns the address of the slot that the stub jumps through, or 0.
static uint64_t decode_slot(struct image_bytes stub)
{
	struct reader code = reader_over(stub.data, stub.size);
	skip_code(&code, "\xf3\x0f\x1e\xfa"); // endbr64
	if (skip_code(&code, "\x41\xbb"))     // mold's mov $index, %r11d
		reader_take(&code, 4);
	skip_code(&code, "\xf2");	   // bnd
	if (!skip_code(&code, "\xff\x25")) // jmp *offset(%rip)
		return 0;
	int32_t offset = (int32_t)reader_u32(&code);
	return code.failed ? 0 : stub.address + (stub.size - code.left) + (uint64_t)(int64_t)offset;
}

static bool find_relocation(const struct elf_file *file, uint64_t slot, Elf64_Rela *ret)
{
	// Backwards, since the stubs' relocations follow the far more numerous ones for data.
	for (size_t i = file->section_count; i-- > 0;) {
		const Elf64_Shdr *section = &file->sections[i];
		if (section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC))
			continue;
		struct image_bytes table = elf_section_bytes(file, section);
		for (size_t at = table.size / sizeof(*ret); at-- > 0;)
			if (bytes_record(table, at, ret, sizeof(*ret)) && ret->r_offset == slot)
				return true;
	}
	return false;
}

static const char *target_name(const struct elf_file *file, const struct symbol_index *index,
			       const Elf64_Rela *relocation)
{
	if (ELF64_R_TYPE(relocation->r_info) == R_X86_64_IRELATIVE) {
		const struct function_symbol *resolver =
			symbol_index_find(index, (uint64_t)relocation->r_addend);
		return resolver ? resolver->name : "";
	}
	struct symbol_table table = symbol_table_dynamic(file);
	Elf64_Sym symbol;
	if (!bytes_record(table.entries, ELF64_R_SYM(relocation->r_info), &symbol, sizeof(symbol)))
		return "";
	return bytes_string(table.names, symbol.st_name);
}

bool plt_find(const struct elf_file *file, const struct symbol_index *index, uint64_t address,
	      struct image_symbol *ret)
{
	if (file->header.e_machine != EM_X86_64)
		return false;
	struct image_bytes stub = find_stub(file, address);
	uint64_t slot = decode_slot(stub);
	Elf64_Rela relocation;
	if (!slot || !find_relocation(file, slot, &relocation))
		return false;
	*ret = (struct image_symbol){ target_name(file, index, &relocation), stub.address,
				      stub.size };
	return ret->name[0] != '\0';
}
