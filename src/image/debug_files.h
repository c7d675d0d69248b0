// Finds the files that hold an image's debug information. A file is accepted only if its build id
// matches, or for an image without one, the checksum in its debug link. The caller closes what is
// returned; NULL means that nothing was found.
#pragma once

#include "image/elf_file.h"

bool debug_file_has_dwarf(const struct elf_file *file);

// In the system's debug folders and where the debug link points. Quick.
struct elf_file *debug_file_find_local(const struct image *image);

// In the folders that the user named, at the image's own path if it has no file, and by
// debuginfod. A file with DWARF is preferred to one with symbols alone. May be slow.
struct elf_file *debug_file_find_elsewhere(const struct image *image);

// The file into which dwz moved what `file` shares with others.
struct elf_file *debug_file_find_shared(const struct image *image, const struct elf_file *file);

// Offers each candidate for a .dwo or .dwp file to accept(), which takes it over, until that
// returns true.
bool debug_file_find_split(const struct image *image, const char *name, const char *build_dir,
			   bool (*accept)(struct elf_file *file, void *context), void *context);
