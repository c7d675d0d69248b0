// Opens images, shares them and closes them when they are no longer used.
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "image/private.h"
#include "image/viewer.h"

#include <errno.h>

#define MAX_UNUSED 32
#define MAX_IDENTITIES 16
// File times advance in ticks, so a file this new could change again and keep its time.
#define SETTLING_NS (20 * NS_PER_MS)

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct image *) images;
static uint64_t release_count;

static bool identity_equal(const struct file_identity *a, const struct file_identity *b)
{
	return a->inode == b->inode && a->device == b->device && a->size == b->size &&
	       a->changed.tv_sec == b->changed.tv_sec && a->changed.tv_nsec == b->changed.tv_nsec;
}

static bool identity_settled(const struct file_identity *identity)
{
	uint64_t changed_ns =
		(uint64_t)identity->changed.tv_sec * NS_PER_S + (uint64_t)identity->changed.tv_nsec;
	return clock_ns(CLOCK_REALTIME) - changed_ns > SETTLING_NS;
}

static struct image *find_by_identity(const struct file_identity *identity, uid_t uid)
{
	LOCK_SCOPE(&cache_lock);
	VEC_EACH(entry, &images) {
		struct image *image = *entry;
		VEC_EACH(known, &image->identities) {
			if (identity_equal(known, identity) && image->viewer.uid == uid &&
			    image_intact(image)) {
				image->references++;
				return image;
			}
		}
	}
	return NULL;
}

// The size tells a stripped copy from the full file.
static bool shows_same_file(struct image *image, const struct elf_file *file)
{
	if (!image->file || image->file->contents.size != file->contents.size ||
	    !build_id_equal(&image->build_id, &file->build_id))
		return false;
	if (file->build_id.size)
		return image_intact(image);
	return !file->contents.guard && !image->file->contents.guard &&
	       memcmp(image->file->contents.data, file->contents.data, file->contents.size) == 0;
}

static struct image *share_or_add(struct elf_file *file, const char *path,
				  const struct image_viewer *viewer,
				  const struct file_identity *identity)
{
	uid_t uid = viewer_uid(viewer);
	struct image *image = NULL;
	LOCK_SCOPE(&cache_lock);
	VEC_EACH(entry, &images)
		if ((*entry)->viewer.uid == uid && shows_same_file(*entry, file))
			image = *entry;
	if (image) {
		elf_file_close(file);
	} else {
		image = image_create(file, &file->build_id, path, viewer);
		VEC_PUSH(&images, image);
	}
	if (identity) {
		if (image->identities.count == MAX_IDENTITIES)
			image->identities.count--;
		VEC_PUSH(&image->identities, *identity);
	}
	image->references++;
	return image;
}

struct error *image_open_fd(int fd, const char *path, const struct image_viewer *viewer,
			    struct image **ret)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_from_errno(errno, "cannot examine %s", path);
	struct file_identity identity = { status.st_dev, status.st_ino, status.st_size,
					  status.st_ctim };
	struct image *image = find_by_identity(&identity, viewer_uid(viewer));
	if (!image) {
		bool settled = identity_settled(&identity);
		struct elf_file *file;
		struct error *err = elf_file_open(fd, &file);
		if (err)
			return error_wrap(err, "cannot read %s", path);
		image = share_or_add(file, path, viewer, settled ? &identity : NULL);
	}
	*ret = image;
	return NULL;
}

struct error *image_open_path(const char *path, const struct image_viewer *viewer,
			      struct image **ret)
{
	CLEANUP(drop_fd) int fd = viewer_open(viewer, path);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s", path);
	return image_open_fd(fd, path, viewer, ret);
}

struct error *image_open_memory(const void *bytes, size_t size, const char *name,
				const struct image_viewer *viewer, struct image **ret)
{
	struct elf_file *file;
	struct error *err = elf_file_copy(bytes, size, &file);
	if (err)
		return error_wrap(err, "cannot read %s", name);
	*ret = share_or_add(file, name, viewer, NULL);
	return NULL;
}

struct image *image_open_build_id(const struct build_id *id, const char *path)
{
	LOCK_SCOPE(&cache_lock);
	VEC_EACH(entry, &images) {
		if (!(*entry)->file && build_id_equal(&(*entry)->build_id, id)) {
			(*entry)->references++;
			return *entry;
		}
	}
	struct image *image = image_create(NULL, id, path, NULL);
	image->references = 1;
	VEC_PUSH(&images, image);
	return image;
}

struct image *image_ref(struct image *image)
{
	LOCK_SCOPE(&cache_lock);
	image->references++;
	return image;
}

// Takes the longest unused image out of the cache if more than `allowed` are unused.
static struct image *evict(size_t allowed)
{
	LOCK_SCOPE(&cache_lock);
	struct image **oldest = NULL;
	size_t unused = 0;
	VEC_EACH(entry, &images) {
		if ((*entry)->references)
			continue;
		unused++;
		if (!oldest || (*entry)->unused_since < (*oldest)->unused_since)
			oldest = entry;
	}
	if (unused <= allowed)
		return NULL;
	struct image *image = *oldest;
	VEC_SWAP_REMOVE(&images, oldest - images.items);
	return image;
}

static void close_unused(size_t allowed)
{
	for (struct image *image; (image = evict(allowed));)
		image_destroy(image);
}

static bool drop_reference(struct image *image)
{
	LOCK_SCOPE(&cache_lock);
	image->unused_since = ++release_count;
	return --image->references == 0;
}

void image_unref(struct image *image)
{
	if (image && drop_reference(image))
		close_unused(MAX_UNUSED);
}

void image_release_unused(void)
{
	close_unused(0);
}
