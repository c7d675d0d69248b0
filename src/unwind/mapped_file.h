// Finds the very file that a process has mapped. Private to src/unwind.
#pragma once

#include "unwind/region.h"

// Returns a reference to the region's image, or NULL. A path may by now lead to another file, so
// whatever is opened is checked against the mapping's inode or build id.
struct image *mapped_file_open(const struct region *region, struct origin *origin);

// The last resort: an image of the read-only segments in the process's memory, which have call
// frame information and dynamic symbols. NULL if there is no ELF file behind the mapping.
struct image *memory_image_open(const struct mapping *mapping, const struct origin *origin);
