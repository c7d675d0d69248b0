#include "cpu/kallsyms_cache.h"

#include "base/alloc.h"
#include "base/cache_file.h"
#include "base/file.h"

#include <sys/mman.h>

#define FILE_NAME "kernel-symbols-1"

// The symbols and the names follow.
struct header {
	char boot_id[40];
	uint64_t first_address;
	uint64_t count, names_size;
};

static bool start_header(uint64_t first_address, struct header *header)
{
	*header = (struct header){ .first_address = first_address };
	CLEANUP(buf_deinit) struct buf id = { 0 };
	if (file_read("/proc/sys/kernel/random/boot_id", sizeof(header->boot_id), &id))
		return false;
	memcpy(header->boot_id, id.data, id.size);
	return true;
}

// The file is only ever replaced whole, so the mapping stays good.
static bool map_private_file(const char *folder, struct kallsyms_cache *cache)
{
	struct stat status;
	CLEANUP(drop_fd) int fd = cache_file_open(folder, FILE_NAME, &status);
	if (fd < 0 || (size_t)status.st_size < sizeof(struct header))
		return false;
	char *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes != MAP_FAILED)
		*cache = (struct kallsyms_cache){ bytes, (size_t)status.st_size };
	return bytes != MAP_FAILED;
}

void kallsyms_cache_release(struct kallsyms_cache *cache)
{
	if (cache->bytes)
		munmap(cache->bytes, cache->size);
	*cache = (struct kallsyms_cache){ 0 };
}

bool kallsyms_cache_load(const char *folder, uint64_t first_address, struct kallsyms_cache *cache,
			 struct kernel_table *ret)
{
	struct header wanted, header;
	if (!start_header(first_address, &wanted) || !map_private_file(folder, cache))
		return false;
	memcpy(&header, cache->bytes, sizeof(header));
	size_t rest = cache->size - sizeof(header);
	if (memcmp(&header, &wanted, offsetof(struct header, count)) != 0 || !header.count ||
	    header.count > rest / sizeof(*ret->symbols) ||
	    header.names_size != rest - header.count * sizeof(*ret->symbols) ||
	    cache->bytes[cache->size - 1])
		return false;
	*ret = (struct kernel_table){
		.symbols = (const struct kernel_symbol *)(cache->bytes + sizeof(header)),
		.count = header.count,
		.names = cache->bytes + cache->size - header.names_size,
		.names_size = header.names_size,
	};
	return true;
}

void kallsyms_cache_store(const char *folder, uint64_t first_address, struct kernel_table table)
{
	struct header header;
	if (!start_header(first_address, &header))
		return;
	header.count = table.count;
	header.names_size = table.names_size;
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ (void *)table.symbols, table.count * sizeof(*table.symbols) },
		{ (void *)table.names, table.names_size },
	};
	cache_file_store(folder, FILE_NAME, parts, ARRAY_SIZE(parts));
}
