#include "unwind/mapped_file.h"

#include "base/file.h"
#include "base/proc.h"
#include "image/viewer.h"
#include "unwind/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

// All 64-bit processes have the same vdso as the engine.
static struct image *open_vdso(const struct region *region, const struct origin *origin)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header || region->mapping.start <= UINT32_MAX)
		return NULL;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	struct image *image = NULL;
	error_destroy(image_open_memory(header, size, "[vdso]", &origin->viewer, &image));
	return image;
}

// On overlayfs and btrfs, stat() and the maps file disagree about one and the same file. So see
// what the maps file says of this one.
static bool maps_as(int fd, const struct region *region)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return false;
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	char *text = proc_read(0, "maps", &maps) ? NULL : maps.data;
	munmap(page, 1);
	for (struct mapped_range range; maps_next_executable(&text, &range);) {
		if (range.start == (uint64_t)page)
			return range.inode == region->inode &&
			       makedev(range.major, range.minor) == region->device;
	}
	return false;
}

// A stacked file system reports a device of its own making, which has major number 0.
static bool has_mapped_inode(int fd, const struct region *region)
{
	struct stat status;
	if (fstat(fd, &status))
		return false;
	bool is_stacked = !major(status.st_dev);
	if (status.st_ino == region->inode && (status.st_dev == region->device || is_stacked))
		return true;
	return is_stacked && maps_as(fd, region);
}

static struct image *if_expected(struct image *image, const struct region *region)
{
	if (!image || !region->build_id.size ||
	    build_id_equal(image_build_id(image), &region->build_id))
		return image;
	image_unref(image);
	return NULL;
}

// Closes the descriptor, which may be -1.
static struct image *try_file(int opened, const struct region *region, const struct origin *origin)
{
	CLEANUP(drop_fd) int fd = opened;
	if (fd < 0 || (!region->build_id.size && !has_mapped_inode(fd, region)))
		return NULL;
	struct image *image = NULL;
	error_destroy(image_open_fd(fd, region->path, &origin->viewer, &image));
	return if_expected(image, region);
}

static int open_outside_root(const struct origin *origin, const char *path)
{
	struct image_viewer viewer = { origin->viewer.uid, origin->viewer.gid, -1 };
	return viewer_open(&viewer, path);
}

// The engine follows the link, but the file must be one that the process may read.
static int open_proc_link(const struct origin *origin, const char *name)
{
	CLEANUP(drop_fd) int link = proc_open(origin->pid, name, O_PATH);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", link);
	return link < 0 ? -1 : open_outside_root(origin, path);
}

static struct image *open_by_path(const struct region *region, struct origin *origin)
{
	if (region->is_deleted && !region->build_id.size)
		return NULL;
	struct image *image = try_file(origin_open(origin, region->path), region, origin);
	// After chroot(), paths in the maps file are still from the engine's root.
	if (!image && origin->viewer.root_fd >= 0)
		image = try_file(open_outside_root(origin, region->path), region, origin);
	return image;
}

struct image *mapped_file_open(const struct region *region, struct origin *origin)
{
	if (region->mapping.kind == MAPPING_VDSO)
		return open_vdso(region, origin);
	struct image *image = open_by_path(region, origin);
	if (image)
		return image;
	char name[64];
	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, region->mapping.start,
		 region->mapping.end);
	image = try_file(open_proc_link(origin, name), region, origin);
	if (!image)
		image = try_file(open_proc_link(origin, "exe"), region, origin);
	return image ? image : if_expected(memory_image_open(&region->mapping, origin), region);
}
