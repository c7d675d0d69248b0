// Keeps the decompressed debug sections of the C library and the loader between recordings. Every
// program has frames in them, and decompressing costs more than the rest of a short recording.
#pragma once

#include "image/elf_file.h"

struct section_cache;

// The cache_owner for the debug file of the image at this path; NULL unless it is one of the two.
const char *section_cache_owner(const char *image_path);

// Returns NULL unless the section is one to keep. Otherwise it puts as much of the start of the
// section as was kept into `buffer`, which is blank, and sets *ready to that size.
struct section_cache *section_cache_open(const struct elf_file *file, const char *section_name,
					 struct contents *buffer, size_t *ready);

// Keeps the first `ready` bytes, if that is more than was there. Accepts NULL.
void section_cache_close(struct section_cache *cache, const struct contents *buffer, size_t ready);
