#include "base/thread.h"
#include "image/debug_files.h"
#include "image/private.h"
#include "image/section_cache.h"
#include "image/viewer.h"

#include <string.h>

#define PAGE_BYTES 4096

// The index, and copies of the names handed out, which must outlast changes to the file.
struct symbols {
	pthread_mutex_t lock;
	struct symbol_index index;
	struct map names_by_address;
	struct interner names;
};

struct image *image_create(struct elf_file *file, const struct build_id *id, const char *path,
			   const struct image_viewer *viewer)
{
	static _Atomic uint64_t last_serial;
	struct image *image = NEW(struct image);
	image->path = xstrdup(path);
	image->build_id = *id;
	image->serial = ++last_serial;
	image->file = file;
	viewer_init_copy(&image->viewer, viewer);
	for (size_t i = 0; i < SLOT_COUNT; i++)
		pthread_mutex_init(&image->slots[i].lock, NULL);
	pthread_mutex_init(&image->sections_lock, NULL);
	return image;
}

static void slot_deinit(struct slot *slot)
{
	if (slot->value)
		slot->destroy(slot->value);
	pthread_mutex_destroy(&slot->lock);
}

void image_destroy(struct image *image)
{
	// What was derived last goes first; the debug file outlasts all that points into it.
	for (size_t i = SLOT_COUNT; i-- > 0;)
		if (i != SLOT_DEBUG_FILE)
			slot_deinit(&image->slots[i]);
	VEC_EACH(kept, &image->sections) {
		section_deinit(&(*kept)->section);
		free((*kept)->name);
		free(*kept);
	}
	VEC_FREE(&image->sections);
	pthread_mutex_destroy(&image->sections_lock);
	slot_deinit(&image->slots[SLOT_DEBUG_FILE]);
	VEC_FREE(&image->identities);
	elf_file_close(image->file);
	viewer_deinit(&image->viewer);
	free(image->path);
	free(image);
}

void *image_slot(struct image *image, enum image_slot index, void *(*create)(struct image *),
		 void (*destroy)(void *))
{
	struct slot *slot = &image->slots[index];
	// Pairs with the release below, or the value could be seen half made.
	if (atomic_load_explicit(&slot->made, memory_order_acquire))
		return slot->value;
	LOCK_SCOPE(&slot->lock);
	if (!atomic_load_explicit(&slot->made, memory_order_relaxed)) {
		slot->value = create(image);
		slot->destroy = destroy;
		atomic_store_explicit(&slot->made, true, memory_order_release);
	}
	return slot->value;
}

const char *image_path(const struct image *image)
{
	return image->path;
}

const struct build_id *image_build_id(const struct image *image)
{
	return &image->build_id;
}

uint64_t image_serial(const struct image *image)
{
	return image->serial;
}

const Elf64_Ehdr *image_header(const struct image *image)
{
	static const Elf64_Ehdr none;
	return image->file ? &image->file->header : &none;
}

const Elf64_Phdr *image_segments(const struct image *image, size_t *count)
{
	*count = image->file ? image->file->segment_count : 0;
	return image->file ? image->file->segments : NULL;
}

bool image_load_bias(const struct image *image, uint64_t file_offset, uint64_t *bias)
{
	size_t count;
	const Elf64_Phdr *segments = image_segments(image, &count);
	const Elf64_Phdr *best = NULL;
	for (size_t i = 0; i < count; i++) {
		const Elf64_Phdr *segment = &segments[i];
		// Mappings start on a page, and lld's segments need not.
		uint64_t lead_in = segment->p_offset % PAGE_BYTES;
		if (segment->p_type != PT_LOAD ||
		    file_offset - (segment->p_offset - lead_in) >= segment->p_filesz + lead_in)
			continue;
		if (!best || !(best->p_flags & PF_X))
			best = segment;
	}
	if (best)
		*bias = best->p_vaddr - best->p_offset;
	return best;
}

struct image_bytes image_bytes_at(struct image *image, uint64_t address)
{
	return image->file ? elf_bytes_at(image->file, address) : (struct image_bytes){ 0 };
}

static struct image_bytes keep_section(struct image *image, const struct elf_file *file,
				       const char *name)
{
	if (!file || !elf_section_named(file, name))
		return (struct image_bytes){ 0 };
	LOCK_SCOPE(&image->sections_lock);
	VEC_EACH(kept, &image->sections)
		if ((*kept)->file == file && strcmp((*kept)->name, name) == 0)
			return (*kept)->section.bytes;
	struct kept_section *kept = NEW(struct kept_section);
	kept->file = file;
	kept->name = xstrdup(name);
	section_init_loaded(&kept->section, file, name);
	VEC_PUSH(&image->sections, kept);
	return kept->section.bytes;
}

struct image_bytes image_section(struct image *image, const char *name)
{
	return keep_section(image, image->file, name);
}

static void *open_debug_file(struct image *image)
{
	struct elf_file *file = debug_file_find_local(image);
	// Containers have other versions, which would keep replacing each other.
	if (file && image->viewer.root_fd < 0)
		file->cache_owner = section_cache_owner(image->path);
	return file;
}

static void close_debug_file(void *file)
{
	elf_file_close(file);
}

const struct elf_file *image_local_debug_file(struct image *image)
{
	return image_slot(image, (enum image_slot)SLOT_DEBUG_FILE, open_debug_file,
			  close_debug_file);
}

struct image_bytes image_debug_section(struct image *image, const char *name)
{
	return keep_section(image, image_local_debug_file(image), name);
}

bool image_intact(struct image *image)
{
	return !image->file || elf_file_intact(image->file);
}

static void *create_symbols(struct image *image)
{
	if (!image->file || !image_intact(image))
		return NULL;
	struct symbols *symbols = NEW(struct symbols);
	pthread_mutex_init(&symbols->lock, NULL);
	symbol_index_init(&symbols->index, image->file);
	return symbols;
}

static void destroy_symbols(void *value)
{
	struct symbols *symbols = value;
	symbol_index_deinit(&symbols->index);
	map_deinit(&symbols->names_by_address);
	interner_deinit(&symbols->names);
	pthread_mutex_destroy(&symbols->lock);
	free(symbols);
}

// Replaces the symbol's name, which is inside the file, with a lasting copy.
static bool keep_name(struct image *image, struct symbols *symbols, struct image_symbol *symbol,
		      const char *suffix)
{
	LOCK_SCOPE(&symbols->lock);
	const struct map_entry *known = map_find(&symbols->names_by_address, symbol->address);
	if (known) {
		symbol->name = interner_get(&symbols->names, (uint32_t)known->value);
		return true;
	}
	CLEANUP(drop_free)
	char *name = xasprintf("%.*s%s", (int)MAX_NAME_BYTES, symbol->name, suffix);
	if (!name[0] || !image_intact(image))
		return false;
	uint32_t number = intern_text(&symbols->names, name);
	map_insert(&symbols->names_by_address, symbol->address)->value = number;
	symbol->name = interner_get(&symbols->names, number);
	return true;
}

bool image_symbol_at(struct image *image, uint64_t address, struct image_symbol *ret)
{
	struct symbols *symbols =
		image_slot(image, (enum image_slot)SLOT_SYMBOLS, create_symbols, destroy_symbols);
	if (!symbols)
		return false;
	const struct function_symbol *function = symbol_index_find(&symbols->index, address);
	if (function) {
		*ret = (struct image_symbol){ function->name, function->address, function->size };
		return keep_name(image, symbols, ret, "");
	}
	return plt_find(image->file, &symbols->index, address, ret) &&
	       keep_name(image, symbols, ret, "@plt");
}

bool image_symbol_named(struct image *image, const char *name, struct image_symbol *ret)
{
	ret->name = name;
	return image->file && symbol_find_named(image->file, name, ret) && image_intact(image);
}
