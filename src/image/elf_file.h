// The structure of a 64-bit little-endian ELF file. The headers are copied when it is opened, and
// every span of bytes that it hands out lies inside the file. It does not change afterwards, so
// any thread may read it, which libelf does not allow.
#pragma once

#include "image/contents.h"
#include "image/image.h"

struct elf_file {
	struct contents contents;
	Elf64_Ehdr header;
	Elf64_Phdr *segments;
	size_t segment_count;
	Elf64_Shdr *sections;
	size_t section_count;
	char *section_names;
	size_t section_names_size;
	struct build_id build_id;
	const uint8_t *build_id_in_file;
	const char *cache_owner; // See section_cache.h. Usually NULL.
};

// fd is borrowed.
struct error *elf_file_open(int fd, struct elf_file **ret);
struct error *elf_file_copy(const void *bytes, size_t size, struct elf_file **ret);

// Takes over the contents, on failure too.
struct error *elf_file_adopt(struct contents *contents, struct elf_file **ret);

// Accepts NULL.
void elf_file_close(struct elf_file *file);

// Whether the bytes are still those that were opened.
bool elf_file_intact(const struct elf_file *file);

const char *elf_section_name(const struct elf_file *file, const Elf64_Shdr *section);

// These find sections that have bytes in the file, or return NULL. ".debug_X" finds ".zdebug_X".
const Elf64_Shdr *elf_section_named(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_section_of_type(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_section_linked(const struct elf_file *file, const Elf64_Shdr *section);

const Elf64_Phdr *elf_segment_of_type(const struct elf_file *file, uint32_t type);

// The bytes as they are stored. Both accept NULL, and give no bytes for it.
struct image_bytes elf_section_bytes(const struct elf_file *file, const Elf64_Shdr *section);
struct image_bytes elf_segment_bytes(const struct elf_file *file, const Elf64_Phdr *segment);

struct image_bytes elf_bytes_at(const struct elf_file *file, uint64_t address);

// Finds the value of the index-th dynamic entry with this tag.
bool elf_dynamic_entry(const struct elf_file *file, int64_t tag, size_t index, uint64_t *value);

// Names the file into which dwz has moved what several files share. In DWARF 5's form of this, that
// file has a link to itself, whose checksum then serves as its build id.
struct supplement_link {
	const char *path;
	struct build_id id;
	const uint8_t *id_in_file;
	bool is_own;
};

bool elf_supplement_link(const struct elf_file *file, struct supplement_link *ret);

// The lowest address of code. Linkers point the debug information of discarded code below it.
uint64_t elf_code_start(const struct elf_file *file);

// The part of bytes at offset, or no bytes if it is not all there.
struct image_bytes bytes_slice(struct image_bytes bytes, uint64_t offset, uint64_t size);

// The string at offset, or "". It may run past the span, but not past the file's trailing zeros.
const char *bytes_string(struct image_bytes bytes, uint64_t offset);

// Copies out the index-th record of an array, which need not be aligned. False past the end.
bool bytes_record(struct image_bytes bytes, size_t index, void *record, size_t record_size);
