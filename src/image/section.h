// The bytes of a section that may be compressed, with zlib or zstd. It is decompressed only as far
// as it is read: the C library's frames that every stack has are at the very start of its DWARF.
#pragma once

#include "image/elf_file.h"

struct decompressor;
struct section_cache;

struct section {
	struct image_bytes bytes; // At full size. What is not decompressed yet reads as zeros.
	struct contents buffer;
	struct decompressor *decompressor; // NULL once there is nothing more to do.
	struct section_cache *cache;
	size_t ready; // How much of the buffer is filled.
};

// A section that is missing, damaged or over the size limit has no bytes.
void section_init(struct section *section, const struct elf_file *file, const char *name);
void section_deinit(struct section *section);

// Makes the first `size` bytes ready, or all if there are fewer.
void section_load(struct section *section, uint64_t size);

// section_init() and section_load() of the whole.
void section_init_loaded(struct section *section, const struct elf_file *file, const char *name);

// Opens the ELF file that MiniDebugInfo keeps in .gnu_debugdata, or returns NULL.
struct elf_file *section_open_mini_debug_info(const struct elf_file *file);
