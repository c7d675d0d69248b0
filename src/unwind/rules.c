#include "unwind/rules.h"

#include "base/map.h"
#include "base/proc.h"
#include "base/thread.h"
#include "image/cfi.h"
#include "unwind/module.h"
#include "unwind/rule_rows.h"

enum {
	// Clients leave the frames of any further image to the engine.
	MAX_HELD_IMAGES = 4096,
	// A deeper stack misses again, further out.
	MISS_FRAMES = 512,
	NEARBY_CHUNKS = 32,
};

struct held_image {
	struct image *image;
	char *path;	   // As in the maps file.
	char *loader_path; // What led to it, so that the next process needs no maps; or NULL.
};

struct rulebook {
	struct rule_table table;
	pthread_mutex_t lock;
	struct map held; // By module key.
};

struct error *rulebook_create(struct rulebook **ret)
{
	CLEANUP(drop_free) struct rulebook *book = NEW(struct rulebook);
	int errnum = rule_table_init(&book->table);
	if (errnum)
		return error_from_errno(errnum, "cannot make the table of unwind rules");
	pthread_mutex_init(&book->lock, NULL);
	*ret = take_ptr(&book);
	return NULL;
}

static void held_image_deinit(struct held_image *held)
{
	image_unref(held->image);
	free(held->path);
	free(held->loader_path);
	*held = (struct held_image){ 0 };
}

static struct held_image held_image_copy(struct image *image, const char *path,
					 const char *loader_path)
{
	return (struct held_image){ image_ref(image), xstrdup(path),
				    loader_path ? xstrdup(loader_path) : NULL };
}

void rulebook_destroy(struct rulebook *book)
{
	if (!book)
		return;
	MAP_EACH(entry, &book->held) {
		held_image_deinit(entry->pointer);
		free(entry->pointer);
	}
	map_deinit(&book->held);
	pthread_mutex_destroy(&book->lock);
	rule_table_deinit(&book->table);
	free(book);
}

int rulebook_fd(const struct rulebook *book)
{
	return book->table.fd;
}

static uint64_t key_of(const struct image *image)
{
	const struct build_id *id = image_build_id(image);
	if (id->size && id->size <= WIRE_BUILD_ID_BYTES)
		return rule_module_key(id->bytes, id->size);
	uint64_t serial[] = { 0, image_serial(image) };
	return rule_module_key(serial, sizeof(serial));
}

// Returns whether the book now holds an image for the key. With a loader path, it is this one.
static bool hold(struct rulebook *book, struct image *image, const char *path,
		 const char *loader_path)
{
	LOCK_SCOPE(&book->lock);
	struct held_image *held = map_get_pointer(&book->held, key_of(image));
	if (held ? !loader_path : book->held.count >= MAX_HELD_IMAGES)
		return held != NULL;
	if (!held)
		map_insert(&book->held, key_of(image))->pointer = held = NEW(struct held_image);
	held_image_deinit(held);
	*held = held_image_copy(image, path, loader_path);
	return true;
}

static struct held_image recall(struct rulebook *book, uint64_t key)
{
	LOCK_SCOPE(&book->lock);
	const struct held_image *held = map_get_pointer(&book->held, key);
	if (!held)
		return (struct held_image){ 0 };
	return held_image_copy(held->image, held->path, held->loader_path);
}

// Returns the image as the process maps it, or else as the loader's path leads to it.
static struct held_image locate(struct space *space, const struct record_module *module)
{
	const struct mapping *mapping = module_find_mapped(space, module);
	if (mapping)
		return held_image_copy(mapping->image, mapping->path, NULL);
	struct image *image = module_open_path(space, module);
	return (struct held_image){ image, image ? xstrdup(module->path) : NULL, NULL };
}

uint64_t rulebook_load_module(struct rulebook *book, struct space *space,
			      const struct record_module *module)
{
	if (module->start >= module->end || module->end > INT64_MAX)
		return 0;
	uint64_t key = module->build_id_size
			       ? rule_module_key(module->build_id, module->build_id_size)
			       : 0;
	CLEANUP(drop_free)
	char *executable = module->path[0] ? NULL : proc_read_link(space->origin.pid, "exe");
	const char *loader_path = executable ? executable : module->path;
	CLEANUP(held_image_deinit) struct held_image known = recall(book, key);
	CLEANUP(held_image_deinit) struct held_image found = { 0 };
	if (!known.loader_path || strcmp(known.loader_path, loader_path) != 0 ||
	    !image_intact(known.image))
		found = locate(space, module);
	if (found.image) {
		hold(book, found.image, found.path, loader_path);
		module_place(space, module, found.image, found.path);
		return key_of(found.image);
	}
	const char *path = known.image ? known.path : loader_path[0] ? loader_path : "(program)";
	module_place(space, module, known.image, path);
	return key;
}

static uint64_t key_of_mapping(const struct mapping *mapping)
{
	if (mapping->image)
		return key_of(mapping->image);
	const struct build_id *id = &region_of(mapping)->build_id;
	return id->size ? rule_module_key(id->bytes, id->size) : 0;
}

static void publish(struct rulebook *book, const struct mapping *mapping, uint64_t address)
{
	struct image *image = mapping ? mapping->image : NULL;
	uint64_t key = mapping ? key_of_mapping(mapping) : 0;
	if (!key)
		return;
	address -= mapping->bias;
	if (rule_table_find(book->table.memory, RULE_TABLE_BYTES, key, address).kind !=
	    RULE_UNKNOWN)
		return;
	uint64_t chunk = address & -(uint64_t)RULE_CHUNK_BYTES;
	CLEANUP(drop_vec) rule_rows rows = { 0 };
	if (image && hold(book, image, mapping->path, NULL))
		rule_rows_compute(&rows, image, chunk);
	if (!rows.count || !image_intact(image)) {
		rows.count = 0;
		VEC_PUSH(&rows, (struct rule_row){ chunk, { .kind = RULE_ENGINE } });
	}
	rule_table_publish(&book->table, key, chunk, rows.items, rows.count);
}

void rulebook_serve_miss(struct rulebook *book, struct unwinder *unwinder, struct space *space,
			 const struct record_miss *miss)
{
	publish(book, space_find_known(space, miss->address), miss->address);
	struct unwind_input input = { .regs = miss->regs, .pc_is_return_address = !miss->pc_exact };
	struct unwind_frame frames[MISS_FRAMES];
	size_t count = unwind_stack(unwinder, space, &input, frames, MISS_FRAMES).count;
	for (size_t i = 0; i < count; i++)
		publish(book, frames[i].mapping, frames[i].address);
}

bool rulebook_publish_nearby(struct rulebook *book, struct space *space, uint64_t address,
			     unsigned nth)
{
	const struct mapping *mapping = space_find_known(space, address);
	if (nth >= NEARBY_CHUNKS || !mapping || !mapping->image ||
	    !rule_table_is_roomy(&book->table))
		return false;
	uint64_t distance = (nth / 2 + 1) * (uint64_t)RULE_CHUNK_BYTES;
	address = nth % 2 ? address - distance : address + distance;
	struct cfi_function function;
	if (cfi_find(mapping->image, address - mapping->bias, &function))
		publish(book, mapping, address);
	return true;
}
