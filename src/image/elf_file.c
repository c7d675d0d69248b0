#include "image/elf_file.h"

#include "base/alloc.h"
#include "base/reader.h"

#include <errno.h>
#include <string.h>

#define MAX_SECTIONS (1 << 20)
#define MAX_SECTION_NAME_BYTES (64 * MIB)
#define MAX_NOTE_BYTES (64 * KIB)
#define MAX_DYNAMIC_ENTRIES 16384

struct image_bytes bytes_slice(struct image_bytes bytes, uint64_t offset, uint64_t size)
{
	if (!size || offset > bytes.size || size > bytes.size - offset)
		return (struct image_bytes){ 0 };
	return (struct image_bytes){ bytes.data + offset, size, bytes.address + offset };
}

const char *bytes_string(struct image_bytes bytes, uint64_t offset)
{
	return offset < bytes.size ? (const char *)bytes.data + offset : "";
}

bool bytes_record(struct image_bytes bytes, size_t index, void *record, size_t record_size)
{
	if (index >= bytes.size / record_size)
		return false;
	memcpy(record, bytes.data + index * record_size, record_size);
	return true;
}

static struct image_bytes file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size,
				     uint64_t address)
{
	struct image_bytes whole = { file->contents.data, file->contents.size, address - offset };
	return bytes_slice(whole, offset, size);
}

struct image_bytes elf_section_bytes(const struct elf_file *file, const Elf64_Shdr *section)
{
	if (!section || section->sh_type == SHT_NOBITS)
		return (struct image_bytes){ 0 };
	return file_bytes(file, section->sh_offset, section->sh_size, section->sh_addr);
}

struct image_bytes elf_segment_bytes(const struct elf_file *file, const Elf64_Phdr *segment)
{
	if (!segment)
		return (struct image_bytes){ 0 };
	return file_bytes(file, segment->p_offset, segment->p_filesz, segment->p_vaddr);
}

struct image_bytes elf_bytes_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		uint64_t offset = address - segment->p_vaddr;
		if (segment->p_type == PT_LOAD && offset < segment->p_filesz)
			return bytes_slice(elf_segment_bytes(file, segment), offset,
					   segment->p_filesz - offset);
	}
	return (struct image_bytes){ 0 };
}

const char *elf_section_name(const struct elf_file *file, const Elf64_Shdr *section)
{
	return section->sh_name < file->section_names_size ? file->section_names + section->sh_name
							   : "";
}

const Elf64_Shdr *elf_section_named(const struct elf_file *file, const char *name)
{
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];
		const char *found = elf_section_name(file, section);
		bool matches = strncmp(found, ".zdebug_", 8) == 0 ? strcmp(found + 2, name + 1) == 0
								  : strcmp(found, name) == 0;
		if (matches && elf_section_bytes(file, section).data)
			return section;
	}
	return NULL;
}

const Elf64_Shdr *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];
		if (section->sh_type == type && elf_section_bytes(file, section).data)
			return section;
	}
	return NULL;
}

const Elf64_Shdr *elf_section_linked(const struct elf_file *file, const Elf64_Shdr *section)
{
	return section && section->sh_link < file->section_count ? &file->sections[section->sh_link]
								 : NULL;
}

const Elf64_Phdr *elf_segment_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	return NULL;
}

bool elf_dynamic_entry(const struct elf_file *file, int64_t tag, size_t index, uint64_t *value)
{
	struct image_bytes entries = elf_segment_bytes(file, elf_segment_of_type(file, PT_DYNAMIC));
	Elf64_Dyn entry;
	for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
		if (!bytes_record(entries, i, &entry, sizeof(entry)) || entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == tag && index-- == 0) {
			*value = entry.d_un.d_val;
			return true;
		}
	}
	return false;
}

uint64_t elf_code_start(const struct elf_file *file)
{
	uint64_t start = UINT64_MAX;
	for (size_t i = 0; i < file->section_count; i++)
		if (file->sections[i].sh_flags & SHF_EXECINSTR)
			start = MIN(start, file->sections[i].sh_addr);
	return start;
}

static void *copy_table(const struct elf_file *file, uint64_t offset, size_t size)
{
	struct image_bytes table = file_bytes(file, offset, size, 0);
	return table.data ? xmemdup(table.data, table.size) : NULL;
}

static void read_segments(struct elf_file *file)
{
	const Elf64_Ehdr *header = &file->header;
	if (header->e_phentsize != sizeof(Elf64_Phdr))
		return;
	file->segments = copy_table(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
	file->segment_count = file->segments ? header->e_phnum : 0;
}

static void read_sections(struct elf_file *file)
{
	const Elf64_Ehdr *header = &file->header;
	Elf64_Shdr first;
	if (!header->e_shoff || header->e_shentsize != sizeof(first) ||
	    !bytes_record(file_bytes(file, header->e_shoff, sizeof(first), 0), 0, &first,
			  sizeof(first)))
		return;
	// Figures too large for the file header are kept in the first section header.
	size_t count = header->e_shnum ? header->e_shnum : first.sh_size;
	size_t names_index = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
	if (count > MAX_SECTIONS || names_index >= count)
		return;
	file->sections = copy_table(file, header->e_shoff, count * sizeof(first));
	if (!file->sections)
		return;
	file->section_count = count;

	struct image_bytes names = elf_section_bytes(file, &file->sections[names_index]);
	if (!names.data || names.size > MAX_SECTION_NAME_BYTES)
		return;
	file->section_names = memcpy(xcalloc(names.size + 1, 1), names.data, names.size);
	file->section_names_size = names.size;
}

static void find_build_id(struct elf_file *file, struct image_bytes notes, uint64_t alignment)
{
	alignment = alignment == 8 ? 8 : 4;
	Elf64_Nhdr note;
	for (uint64_t at = 0; !file->build_id.size && at < MAX_NOTE_BYTES;) {
		if (!bytes_record(bytes_slice(notes, at, sizeof(note)), 0, &note, sizeof(note)))
			return;
		struct image_bytes name = bytes_slice(notes, at + sizeof(note), note.n_namesz);
		at = align_up(at + sizeof(note) + note.n_namesz, alignment);
		struct image_bytes id = bytes_slice(notes, at, note.n_descsz);
		at = align_up(at + note.n_descsz, alignment);
		if (note.n_type != NT_GNU_BUILD_ID || name.size != 4 ||
		    memcmp(name.data, "GNU", 4) != 0 || !id.data || id.size > BUILD_ID_MAX)
			continue;
		file->build_id.size = (uint8_t)id.size;
		memcpy(file->build_id.bytes, id.data, id.size);
		file->build_id_in_file = id.data;
	}
}

bool elf_supplement_link(const struct elf_file *file, struct supplement_link *ret)
{
	const Elf64_Shdr *standard = elf_section_named(file, ".debug_sup");
	struct image_bytes bytes = elf_section_bytes(
		file, standard ? standard : elf_section_named(file, ".gnu_debugaltlink"));
	struct reader link = reader_over(bytes.data, MIN(bytes.size, MAX_NOTE_BYTES));
	*ret = (struct supplement_link){ 0 };
	if (standard) {
		reader_take(&link, 2); // Version.
		ret->is_own = reader_u8(&link);
	}
	ret->path = reader_text(&link);
	uint64_t size = standard ? reader_varint(&link) : link.left;
	ret->id_in_file = reader_take(&link, size);
	if (link.failed || !size || size > BUILD_ID_MAX)
		return false;
	ret->id.size = (uint8_t)size;
	memcpy(ret->id.bytes, ret->id_in_file, size);
	return true;
}

// Sections come first, since the segments of a debug file may describe the file it was cut from.
static void read_build_id(struct elf_file *file)
{
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];
		if (section->sh_type == SHT_NOTE)
			find_build_id(file, elf_section_bytes(file, section),
				      section->sh_addralign);
	}
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		if (segment->p_type == PT_NOTE)
			find_build_id(file, elf_segment_bytes(file, segment), segment->p_align);
	}
	struct supplement_link link;
	if (!file->build_id.size && elf_supplement_link(file, &link) && link.is_own) {
		file->build_id = link.id;
		file->build_id_in_file = link.id_in_file;
	}
}

struct error *elf_file_adopt(struct contents *contents, struct elf_file **ret)
{
	struct elf_file *file = NEW(struct elf_file);
	file->contents = *contents;
	*contents = (struct contents){ 0 };

	Elf64_Ehdr *header = &file->header;
	struct error *err = NULL;
	if (!bytes_record(file_bytes(file, 0, sizeof(*header), 0), 0, header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		err = error_create("it is not an ELF file");
	else if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
		err = error_create("it is not a 64-bit little-endian ELF file");
	if (err) {
		elf_file_close(file);
		return err;
	}
	read_segments(file);
	read_sections(file);
	read_build_id(file);
	*ret = file;
	return NULL;
}

struct error *elf_file_open(int fd, struct elf_file **ret)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_from_errno(errno, "cannot examine it");
	struct contents contents;
	struct error *err = contents_init_file(&contents, fd, &status);
	return err ? err : elf_file_adopt(&contents, ret);
}

struct error *elf_file_copy(const void *bytes, size_t size, struct elf_file **ret)
{
	struct contents contents;
	contents_init_blank(&contents, size);
	if (size)
		memcpy(contents.data, bytes, size);
	return elf_file_adopt(&contents, ret);
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	contents_deinit(&file->contents);
	free(file->segments);
	free(file->sections);
	free(file->section_names);
	free(file);
}

bool elf_file_intact(const struct elf_file *file)
{
	enum contents_state state = contents_check(&file->contents);
	if (state != CONTENTS_TOUCHED)
		return state == CONTENTS_UNCHANGED;
	return file->build_id.size &&
	       memcmp(file->build_id_in_file, file->build_id.bytes, file->build_id.size) == 0;
}
