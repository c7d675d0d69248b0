#include "image/dwarf_file.h"

#include "base/alloc.h"

#include <dwarf.h>
#include <gelf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define MAX_DEPTH 1000
#define MAX_UNIT_HEADER_BYTES 64
#define NAME_BYTES 32

static const char section_names[DWARF_SECTION_COUNT][NAME_BYTES] = {
	[DWARF_INFO] = ".debug_info",
	[DWARF_TYPES] = ".debug_types",
	[DWARF_ABBREV] = ".debug_abbrev",
	[DWARF_STR] = ".debug_str",
	[DWARF_STR_OFFSETS] = ".debug_str_offsets",
	[DWARF_LINE_STR] = ".debug_line_str",
	[DWARF_ADDR] = ".debug_addr",
	[DWARF_RANGES] = ".debug_ranges",
	[DWARF_RNGLISTS] = ".debug_rnglists",
	[DWARF_LINE] = ".debug_line",
};

// An ELF file whose sections are one byte long, until their data is pointed at the real bytes.
struct dwarf_shell {
	Elf64_Ehdr header;
	Elf64_Shdr sections[2 + DWARF_SECTION_COUNT]; // None, the names, then DWARF.
	char names[1 + DWARF_SECTION_COUNT][NAME_BYTES];
};

void dwarf_file_init(struct dwarf_file *file, const struct elf_file *elf, const char *suffix)
{
	*file = (struct dwarf_file){ 0 };
	for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
		CLEANUP(drop_free) char *name = xasprintf("%s%s", section_names[i], suffix);
		section_init(&file->sections[i], elf, name);
		if (i != DWARF_INFO && i != DWARF_LINE)
			section_load(&file->sections[i], UINT64_MAX);
	}
}

static struct dwarf_shell *make_shell(const struct dwarf_file *file)
{
	struct dwarf_shell *shell = NEW(struct dwarf_shell);
	shell->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct dwarf_shell, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = ARRAY_SIZE(shell->sections),
		.e_shstrndx = 1,
	};
	shell->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					   .sh_offset = offsetof(struct dwarf_shell, names),
					   .sh_size = sizeof(shell->names) };
	memcpy(shell->names[1], section_names, sizeof(section_names));
	for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
		shell->sections[2 + i] = (Elf64_Shdr){
			.sh_name = (1 + i) * NAME_BYTES,
			.sh_type = file->sections[i].bytes.data ? SHT_PROGBITS : SHT_NOBITS,
			.sh_size = 1,
		};
	return shell;
}

static void point_data(Elf_Data *data, struct image_bytes bytes)
{
	if (data && bytes.data) {
		data->d_buf = (void *)bytes.data;
		data->d_size = bytes.size;
	}
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

bool dwarf_file_begin(struct dwarf_file *file)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_libelf);
	file->shell = make_shell(file);
	file->elf = elf_memory((char *)file->shell, sizeof(*file->shell));
	if (!file->elf)
		return false;
	for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
		// Which of the two libdw asks for depends on its version.
		Elf_Scn *section = elf_getscn(file->elf, 2 + i);
		Elf_Data *data = elf_getdata(section, NULL);
		point_data(elf_rawdata(section, NULL), file->sections[i].bytes);
		point_data(data, file->sections[i].bytes);
	}
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (file->dwarf)
		dwarf_new_oom_handler(file->dwarf, (Dwarf_OOM)alloc_fail);
	return file->dwarf;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	free(file->shell);
	for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
		section_deinit(&file->sections[i]);
	*file = (struct dwarf_file){ 0 };
}

bool dwarf_file_unit(struct dwarf_file *file, uint64_t offset, Dwarf_Die *root, uint64_t *next)
{
	struct section *info = &file->sections[DWARF_INFO];
	if (offset >= info->bytes.size)
		return false;
	section_load(info, offset + MAX_UNIT_HEADER_BYTES);
	size_t header_size;
	if (dwarf_next_unit(file->dwarf, offset, next, &header_size, NULL, NULL, NULL, NULL, NULL,
			    NULL) != 0 ||
	    *next <= offset)
		return false;
	section_load(info, *next);
	return dwarf_offdie(file->dwarf, offset + header_size, root);
}

const char *die_text(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	return dwarf_attr(die, attribute, &found) ? dwarf_formstring(&found) : NULL;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	return dwarf_attr(die, attribute, &found) && dwarf_formudata(&found, &number) == 0 ? number
											   : 0;
}

bool die_follow(struct dwarf_file *file, Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret)
{
	Dwarf_Attribute link;
	if (!dwarf_attr(die, attribute, &link))
		return false;
	if (link.form == DW_FORM_ref_addr || link.form == DW_FORM_ref_sig8)
		section_load(&file->sections[DWARF_INFO], UINT64_MAX);
	// libdw 0.188 knows DWARF 5's reference into a file from dwz only by its older name.
	if (link.form == DW_FORM_ref_sup4)
		link.form = DW_FORM_GNU_ref_alt;
	return dwarf_formref_die(&link, ret);
}

// Moves to the entry after die's subtree. Climbing back to the parent and asking for its sibling
// would read the subtree again, since clang and rustc write no sibling links.
static bool step_over(Dwarf_Die *die, unsigned *depth)
{
	Dwarf_Die next;
	int status = dwarf_siblingof(die, &next);
	if (status < 0 || !next.addr || next.addr <= die->addr)
		return false;
	if (status > 0) {
		uint8_t *at = next.addr;
		for (; *at == 0; at++)
			if (--*depth == 0)
				return false;
		if (!dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), at, &next) ||
		    next.cu != die->cu)
			return false;
	}
	*die = next;
	return true;
}

void die_walk(Dwarf_Die *root, bool (*visit)(Dwarf_Die *die, unsigned depth, void *context),
	      void *context)
{
	Dwarf_Die die, child;
	if (dwarf_child(root, &die) != 0)
		return;
	for (unsigned depth = 1; depth < MAX_DEPTH;) {
		if (visit(&die, depth, context) && dwarf_haschildren(&die) > 0 &&
		    dwarf_child(&die, &child) == 0) {
			die = child;
			depth++;
		} else if (!step_over(&die, &depth)) {
			return;
		}
	}
}
