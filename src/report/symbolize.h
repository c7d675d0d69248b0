// Looks up, by build id, the names and lines that a recording lacks.
#pragma once

#include "base/buf.h"
#include "base/vec.h"
#include "report/profile.h"

// What was done for one library. Each distinct address counts once.
struct symbolized_library {
	const struct profile_mapping *mapping;
	size_t named;	// Addresses that had no name and now have.
	size_t located; // Addresses that had no source file and now have.
	size_t unnamed; // Addresses that still have no name.
};

struct symbolization {
	VEC(struct symbolized_library) libraries; // Those that lacked something.
	struct buf packets; // ModuleSymbols, each with its tag and length, to add to the file.
};

// Looks where image/names.h has been told to. The result points into the profile.
void symbolization_init(struct symbolization *result, const struct profile *profile);
void symbolization_deinit(struct symbolization *result);
