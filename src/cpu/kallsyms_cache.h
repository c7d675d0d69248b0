// A table of kernel symbols, and the file that keeps one between recordings.
#pragma once

#include "base/buf.h"

#define KERNEL_SYMBOL_NOT_CODE UINT64_MAX

struct kernel_symbol {
	uint64_t address;
	uint64_t name; // An offset into the names, or KERNEL_SYMBOL_NOT_CODE.
};

struct kernel_table {
	const struct kernel_symbol *symbols; // By address.
	size_t count;
	const char *names; // Each ends with a NUL.
	size_t names_size;
};

struct kallsyms_cache {
	char *bytes;
	size_t size;
};

// Maps the file into `cache`, which the table then points into. Returns false unless the file is
// this user's alone and was made in this boot, from a list that started at this address. Release
// the cache in either case.
bool kallsyms_cache_load(const char *folder, uint64_t first_address, struct kallsyms_cache *cache,
			 struct kernel_table *ret);
void kallsyms_cache_release(struct kallsyms_cache *cache);

// A failure only costs the next recording some time, so none is reported.
void kallsyms_cache_store(const char *folder, uint64_t first_address, struct kernel_table table);
