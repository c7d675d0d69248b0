#include "image/debug_dirs.h"

#include "base/file.h"
#include "base/intern.h"
#include "base/thread.h"
#include "image/elf_file.h"
#include "image/names.h"
#include "image/viewer.h"

#include <errno.h>
#include <fts.h>
#include <unistd.h>

struct found_file {
	char *path;
	struct build_id id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static path_list unsearched;
static VEC(struct found_file) found;

void path_list_deinit(path_list *paths)
{
	VEC_EACH(path, paths)
		free(*path);
	VEC_FREE(paths);
}

struct error *image_add_debug_dir(const char *path)
{
	if (access(path, R_OK) != 0)
		return error_from_errno(errno, "cannot look for debug files in %s", path);
	LOCK_SCOPE(&lock);
	VEC_PUSH(&unsearched, xstrdup(path));
	return NULL;
}

static void examine_file(const char *path)
{
	CLEANUP(drop_fd) int fd = viewer_open(NULL, path);
	char magic[SELFMAG];
	if (fd < 0 || pread(fd, magic, SELFMAG, 0) != SELFMAG ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return;
	struct elf_file *file = NULL;
	error_destroy(elf_file_open(fd, &file));
	if (file)
		VEC_PUSH(&found, (struct found_file){ xstrdup(path), file->build_id });
	elf_file_close(file);
}

// Links are followed, but each folder is entered once, however many of them lead to it.
static void search_locked(void)
{
	if (!unsearched.count)
		return;
	VEC_PUSH(&unsearched, NULL);
	CLEANUP(interner_deinit) struct interner entered = { 0 };
	FTS *tree = fts_open(unsearched.items, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_F) {
			examine_file(entry->fts_path);
		} else if (entry->fts_info == FTS_D) {
			uint64_t key[] = { entry->fts_statp->st_dev, entry->fts_statp->st_ino };
			bool is_new;
			intern(&entered, key, sizeof(key), &is_new);
			if (!is_new)
				fts_set(tree, entry, FTS_SKIP);
		}
	}
	if (tree)
		fts_close(tree);
	path_list_deinit(&unsearched);
}

void debug_dirs_find_id(const struct build_id *id, path_list *paths)
{
	LOCK_SCOPE(&lock);
	search_locked();
	VEC_EACH(file, &found)
		if (build_id_equal(&file->id, id))
			VEC_PUSH(paths, xstrdup(file->path));
}

void debug_dirs_find_name(const char *name, path_list *paths)
{
	LOCK_SCOPE(&lock);
	search_locked();
	VEC_EACH(file, &found)
		if (strcmp(path_base_name(file->path), name) == 0)
			VEC_PUSH(paths, xstrdup(file->path));
}
