#include "image/debug_files.h"

#include "base/file.h"
#include "base/reader.h"
#include "image/debug_dirs.h"
#include "image/debuginfod.h"
#include "image/private.h"
#include "image/viewer.h"

#include <limits.h>
#include <zlib.h>

#define SYSTEM_DIR "/usr/lib/debug"

// One search: what is wanted, and the best file so far.
struct search {
	const struct image_viewer *viewer;
	const struct build_id *id;
	const char *link_name; // With link_checksum, from .gnu_debuglink; or NULL.
	uint32_t link_checksum;
	struct elf_file *best;
};

bool debug_file_has_dwarf(const struct elf_file *file)
{
	return file && elf_section_named(file, ".debug_info");
}

static struct elf_file *open_and_close(int fd)
{
	struct elf_file *file = NULL;
	if (fd >= 0)
		error_destroy(elf_file_open(fd, &file));
	drop_fd(&fd);
	return file;
}

// A file shared by dwz may hold only strings.
static int usefulness(const struct elf_file *file)
{
	if (!file)
		return 0;
	if (debug_file_has_dwarf(file))
		return 3;
	return elf_section_of_type(file, SHT_SYMTAB) ? 2 : 1;
}

static bool search_done(const struct search *search)
{
	return debug_file_has_dwarf(search->best);
}

static bool search_matches(const struct search *search, const struct elf_file *file)
{
	if (search->id->size || file->build_id.size)
		return build_id_equal(search->id, &file->build_id);
	return search->link_name &&
	       crc32_z(0, file->contents.data, file->contents.size) == search->link_checksum;
}

static void consider(struct search *search, int fd)
{
	struct elf_file *file = open_and_close(fd);
	if (usefulness(file) > usefulness(search->best) && search_matches(search, file)) {
		elf_file_close(search->best);
		search->best = file;
	} else {
		elf_file_close(file);
	}
}

// Looks inside the process's root, then outside: a container seldom has debug files of its own.
PRINTF_LIKE(2) static void try_path(struct search *search, const char *format, ...)
{
	CLEANUP(buf_deinit) struct buf path = { 0 };
	va_list arguments;
	va_start(arguments, format);
	buf_vprintf(&path, format, arguments);
	va_end(arguments);
	struct image_viewer viewer = *search->viewer;
	if (!search_done(search))
		consider(search, viewer_open(&viewer, buf_text(&path)));
	if (!search_done(search) && viewer.root_fd >= 0) {
		viewer.root_fd = -1;
		consider(search, viewer_open(&viewer, buf_text(&path)));
	}
}

static void try_system_dir(struct search *search)
{
	char digits[2 * BUILD_ID_MAX + 1];
	if (search->id->size >= 2)
		try_path(search, SYSTEM_DIR "/.build-id/%.2s/%s.debug",
			 build_id_format(search->id, digits), digits + 2);
}

static void try_debug_dirs(struct search *search)
{
	if (search_done(search))
		return;
	CLEANUP(path_list_deinit) path_list paths = { 0 };
	if (search->id->size)
		debug_dirs_find_id(search->id, &paths);
	else if (search->link_name)
		debug_dirs_find_name(search->link_name, &paths);
	VEC_EACH(path, &paths)
		if (!search_done(search))
			consider(search, viewer_open(NULL, *path));
}

static void try_debuginfod(struct search *search)
{
	if (!search_done(search))
		consider(search, debuginfod_fetch(search->id));
}

// The length of the image's folder, with its last slash.
static int folder_length(const struct image *image)
{
	return (int)(path_base_name(image->path) - image->path);
}

static struct reader section_reader(const struct elf_file *file, const char *name)
{
	struct image_bytes bytes = { 0 };
	if (file)
		bytes = elf_section_bytes(file, elf_section_named(file, name));
	return reader_over(bytes.data, MIN(bytes.size, PATH_MAX));
}

static void read_debug_link(struct search *search, const struct elf_file *file)
{
	struct reader link = section_reader(file, ".gnu_debuglink");
	size_t size = link.left;
	const char *name = reader_text(&link);
	reader_take(&link, align_up(size - link.left, 4) - (size - link.left));
	search->link_checksum = reader_u32(&link);
	search->link_name = link.failed ? NULL : name;
}

static void try_debug_link(struct search *search, const struct image *image)
{
	if (!search->link_name)
		return;
	int length = folder_length(image);
	try_path(search, "%.*s%s", length, image->path, search->link_name);
	try_path(search, "%.*s.debug/%s", length, image->path, search->link_name);
	try_path(search, SYSTEM_DIR "%.*s%s", length, image->path, search->link_name);
}

struct elf_file *debug_file_find_local(const struct image *image)
{
	struct search search = { .viewer = &image->viewer, .id = &image->build_id };
	read_debug_link(&search, image->file);
	try_system_dir(&search);
	try_debug_link(&search, image);
	return search.best;
}

// The program may be installed here too, and have a debug link.
static void try_recorded_path(struct search *search, const struct image *image)
{
	struct search program = { .viewer = search->viewer, .id = search->id };
	try_path(&program, "%s", image->path);
	struct search linked = *search;
	read_debug_link(&linked, program.best);
	try_debug_link(&linked, image);
	search->best = linked.best;
	elf_file_close(program.best);
	try_path(search, "%s", image->path);
}

struct elf_file *debug_file_find_elsewhere(const struct image *image)
{
	struct search search = { .viewer = &image->viewer, .id = &image->build_id };
	read_debug_link(&search, image->file);
	try_debug_dirs(&search);
	if (!image->file)
		try_recorded_path(&search, image);
	try_debuginfod(&search);
	return search.best;
}

struct elf_file *debug_file_find_shared(const struct image *image, const struct elf_file *file)
{
	struct supplement_link link;
	if (!elf_supplement_link(file, &link))
		return NULL;
	const char *name = link.path;
	struct search search = { .viewer = &image->viewer, .id = &link.id };
	int length = folder_length(image);
	if (name[0] == '/') {
		try_path(&search, "%s", name);
	} else {
		try_path(&search, "%.*s%s", length, image->path, name);
		try_path(&search, "%.*s.debug/%s", length, image->path, name);
		try_path(&search, SYSTEM_DIR "%.*s%s", length, image->path, name);
	}
	try_system_dir(&search);
	if (!search.best)
		try_debug_dirs(&search);
	if (!search.best)
		try_debuginfod(&search);
	return search.best;
}

static bool offer_paths(const struct image_viewer *viewer, const path_list *paths,
			bool (*accept)(struct elf_file *file, void *context), void *context)
{
	VEC_EACH(path, paths) {
		struct elf_file *file = open_and_close(viewer_open(viewer, *path));
		if (file && accept(file, context))
			return true;
	}
	return false;
}

bool debug_file_find_split(const struct image *image, const char *name, const char *build_dir,
			   bool (*accept)(struct elf_file *file, void *context), void *context)
{
	CLEANUP(path_list_deinit) path_list paths = { 0 };
	int length = folder_length(image);
	VEC_PUSH(&paths, name[0] == '/' ? xstrdup(name) : xasprintf("%s/%s", build_dir, name));
	VEC_PUSH(&paths, xasprintf("%.*s%s", length, image->path, name));
	VEC_PUSH(&paths, xasprintf("%.*s%s", length, image->path, path_base_name(name)));
	if (offer_paths(&image->viewer, &paths, accept, context))
		return true;
	path_list_deinit(&paths);
	debug_dirs_find_name(path_base_name(name), &paths);
	return offer_paths(NULL, &paths, accept, context);
}
