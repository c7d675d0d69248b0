// The folders given to image_add_debug_dir(). They are searched once, when first needed.
#pragma once

#include "base/vec.h"
#include "image/image.h"

typedef VEC(char *) path_list;

void path_list_deinit(path_list *paths); // Frees the paths too. Also for CLEANUP().

// These append the paths of the ELF files that have this build id, or this base name.
void debug_dirs_find_id(const struct build_id *id, path_list *paths);
void debug_dirs_find_name(const char *name, path_list *paths);
