// Finds the file behind a module that a client has announced. Private to src/unwind.
#pragma once

#include "unwind/space_private.h"
#include "wire/record.h"

// Returns the module's mapping if the space or the process's maps file has one that fits it.
const struct mapping *module_find_mapped(struct space *space, const struct record_module *module);

// Returns a reference to the image at the loader's path if it fits the module, or NULL.
struct image *module_open_path(struct space *space, const struct record_module *module);

// Puts the module in the space for good. The image may be NULL.
void module_place(struct space *space, const struct record_module *module, struct image *image,
		  const char *path);
