// Naming addresses in a damaged ELF file: symbols, PLT, compressed sections and DWARF.
#include "image/dwarf_package.h"
#include "image/names.h"

#include <stdlib.h>
#include <string.h>

#define STEP_BYTES 16
#define MAX_CODE_BYTES 4096

static void describe(struct image *image, uint64_t address)
{
	struct image_frame frames[IMAGE_MAX_INLINED];
	size_t count = image_describe(image, address, frames);
	for (size_t i = 0; i < count; i++)
		if ((frames[i].function && strlen(frames[i].function) > MIB) ||
		    (frames[i].file && strlen(frames[i].file) > MIB))
			abort();
}

static void describe_code(struct image *image, const struct elf_file *file)
{
	size_t budget = MAX_CODE_BYTES / STEP_BYTES;
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];
		uint64_t size = section->sh_flags & SHF_EXECINSTR ? section->sh_size : 0;
		for (uint64_t offset = 0; offset < size && budget; offset += STEP_BYTES, budget--)
			describe(image, section->sh_addr + offset);
	}
}

// Tries each aligned word of the index as a unit's id. Takes over the file.
static void read_as_package(struct elf_file *file)
{
	struct image_bytes index =
		elf_section_bytes(file, elf_section_named(file, ".debug_cu_index"));
	struct dwarf_package *package = dwarf_package_open(file);
	uint64_t id, next;
	for (size_t i = 0; i < 64 && bytes_record(index, i, &id, sizeof(id)); i++) {
		CLEANUP(dwarf_file_deinit) struct dwarf_file part = { 0 };
		if (dwarf_package_find(package, id, &part) && dwarf_file_begin(&part))
			dwarf_file_unit(&part, 0, &(Dwarf_Die){ 0 }, &next);
	}
	dwarf_package_close(package);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct image *image = NULL;
	struct elf_file *file = NULL;
	error_destroy(image_open_memory(data, size, "/nonexistent/program", NULL, &image));
	error_destroy(elf_file_copy(data, size, &file));
	if (image && file) {
		describe_code(image, file);
		image_symbol_named(image, "main", &(struct image_symbol){ 0 });
		read_as_package(file);
	}
	image_unref(image);
	image_release_unused();
	return 0;
}
