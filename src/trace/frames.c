#include "trace/frames_internal.h"

#include "base/buf.h"
#include "base/file.h"
#include "image/cfi.h"
#include "trace/namer.h"

enum {
	PAGE_BYTES = 4096,
	MAX_NAME_BYTES = 65536
};

struct frame_table *frame_table_create(struct sink *sink, char *const *skip_prefixes,
				       size_t prefix_count)
{
	struct frame_table *table = NEW(struct frame_table);
	pthread_mutex_init(&table->mutex, NULL);
	for (size_t i = 0; i < prefix_count; i++)
		VEC_PUSH(&table->skip_prefixes, xstrdup(skip_prefixes[i]));
	table->namer = namer_create(table, sink);
	return table;
}

void frame_table_finish(struct frame_table *table)
{
	if (!table)
		return;
	namer_finish(table->namer, atomic_load(&table->sampled_process) == SEVERAL_PROCESSES);
	VEC_EACH(frame, &table->frames) {
		image_unref((*frame)->image);
		free((*frame)->lines.data);
		free(*frame);
	}
	VEC_EACH(module, &table->modules) {
		image_unref((*module)->pinned_image);
		if ((*module)->late_names.release)
			(*module)->late_names.release((*module)->late_names.context);
		free((*module)->path);
		free(*module);
	}
	VEC_EACH(prefix, &table->skip_prefixes)
		free(*prefix);
	VEC_FREE(&table->frames);
	VEC_FREE(&table->modules);
	VEC_FREE(&table->skip_prefixes);
	interner_deinit(&table->module_keys);
	interner_deinit(&table->frame_keys);
	interner_deinit(&table->names);
	map_deinit(&table->jit_modules);
	pthread_mutex_destroy(&table->mutex);
	free(table);
}

static Trace__FrameRole role_of_file(const struct frame_table *table, const char *path)
{
	// Also "memfd:libcairn.so (deleted)", which is how it enters another mount namespace.
	if (strstr(path_base_name(path), "libcairn.so"))
		return TRACE__FRAME_ROLE__OWN;
	VEC_EACH(prefix, &table->skip_prefixes) {
		if (!strncmp(path, *prefix, strlen(*prefix)))
			return TRACE__FRAME_ROLE__FILTERED;
	}
	return 0;
}

static void locate_code(struct module *module, const struct image *image)
{
	size_t count;
	const Elf64_Phdr *segments = image_segments(image, &count);
	for (const Elf64_Phdr *segment = segments; count; count--, segment++) {
		uint64_t end = segment->p_vaddr + segment->p_memsz;
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    end < segment->p_vaddr || end > INT64_MAX)
			continue;
		if (!module->end) {
			module->start = segment->p_vaddr & -(uint64_t)PAGE_BYTES;
			module->file_offset = segment->p_offset & -(uint64_t)PAGE_BYTES;
		}
		module->end = MAX(module->end, align_up(end, PAGE_BYTES));
	}
}

// Lines are matched to frames by path and build id. Where a file without a build id replaces
// another, the later one needs a path of its own or it would get the other's names.
static char *distinct_path(const struct frame_table *table, const char *path)
{
	size_t length = strlen(path);
	unsigned earlier = 0;
	VEC_EACH(item, &table->modules) {
		const struct module *module = *item;
		if (module->pinned_image && !strncmp(module->path, path, length) &&
		    (!module->path[length] || !strncmp(module->path + length, " (version ", 10)))
			earlier++;
	}
	return earlier ? xasprintf("%s (version %u)", path, earlier + 1) : xstrdup(path);
}

// The role is 0 for a file.
static struct module *module_locked(struct frame_table *table, struct image *image,
				    const char *path, Trace__FrameRole role)
{
	const struct build_id *id = image ? image_build_id(image) : NULL;
	uint64_t serial = id && !id->size ? image_serial(image) : 0;
	CLEANUP(buf_deinit) struct buf key = { 0 };
	buf_putc(&key, (char)role);
	buf_append(&key, &serial, sizeof(serial));
	buf_append(&key, path, strlen(path) + 1);
	if (id)
		buf_append(&key, id->bytes, id->size);
	bool added;
	uint32_t number = intern(&table->module_keys, key.data, key.size, &added);
	if (!added)
		return table->modules.items[number];

	struct module *module = NEW(struct module);
	module->number = number;
	module->role = role ? role : role_of_file(table, path);
	module->path = serial ? distinct_path(table, path) : xstrdup(path);
	if (serial)
		module->pinned_image = image_ref(image);
	if (id) {
		module->build_id = *id;
		locate_code(module, image);
	}
	VEC_PUSH(&table->modules, module);
	return module;
}

static struct frame_name name_locked(struct frame_table *table, const char *text)
{
	if (!text || !*text)
		return (struct frame_name){ .number = INTERN_NONE };
	uint32_t number = intern(&table->names, text, strnlen(text, MAX_NAME_BYTES), NULL);
	return (struct frame_name){ .text = interner_get(&table->names, number), .number = number };
}

// A frame has either an image, which will give its name, or a name.
static const struct frame *frame_locked(struct frame_table *table, const struct module *module,
					uint64_t rel_pc, struct image *image, const char *text)
{
	struct frame_name name = name_locked(table, text);
	const struct {
		uint64_t rel_pc;
		uint32_t module, name;
	} key = { rel_pc, module->number, name.number };
	bool added;
	uint32_t number = intern(&table->frame_keys, &key, sizeof(key), &added);
	if (!added)
		return table->frames.items[number];

	struct frame *frame = NEW(struct frame);
	*frame = (struct frame){
		.module = module,
		.rel_pc = rel_pc,
		.number = number,
		.has_symbol = !image,
		.name = name,
		.image = image ? image_ref(image) : NULL,
	};
	VEC_PUSH(&table->frames, frame);
	if (image)
		namer_add(table->namer, frame);
	return frame;
}

const struct frame *frame_native(struct frame_table *table, struct image *image, const char *path,
				 uint64_t rel_pc)
{
	LOCK_SCOPE(&table->mutex);
	const struct module *module =
		module_locked(table, image, path && *path ? path : "[anon]", 0);
	if (module->role == TRACE__FRAME_ROLE__FILTERED)
		return frame_locked(table, module, rel_pc, NULL, "FILTERED");
	return frame_locked(table, module, rel_pc, image, NULL);
}

static const struct frame *fileless_frame(struct frame_table *table, Trace__FrameRole role,
					  const char *path, const char *name, uint64_t address)
{
	LOCK_SCOPE(&table->mutex);
	return frame_locked(table, module_locked(table, NULL, path, role), address, NULL, name);
}

const struct frame *frame_kernel(struct frame_table *table, const char *name)
{
	return fileless_frame(table, TRACE__FRAME_ROLE__KERNEL, "kernel", name, 0);
}

const struct frame *frame_jit(struct frame_table *table, const char *name, uint64_t address)
{
	return fileless_frame(table, TRACE__FRAME_ROLE__JIT, "[jit]", name, name ? 0 : address);
}

const struct frame *frame_jit_unnamed(struct frame_table *table, const struct jit_names *names,
				      uint64_t address)
{
	LOCK_SCOPE(&table->mutex);
	struct map_entry *entry = map_insert(&table->jit_modules, (uintptr_t)names->context);
	if (!entry->pointer) {
		// The same address is other code in another process, so each needs its own path.
		CLEANUP(drop_free) char *path = xasprintf("[jit %zu]", table->jit_modules.count);
		struct module *module = module_locked(table, NULL, path, TRACE__FRAME_ROLE__JIT);
		module->late_names = *names;
		names->retain(names->context);
		entry->pointer = module;
	}
	return frame_locked(table, entry->pointer, address, NULL, NULL);
}

const struct frame *frame_cut(struct frame_table *table, const char *reason)
{
	CLEANUP(drop_free) char *name = xasprintf("ERROR %s", reason);
	return fileless_frame(table, TRACE__FRAME_ROLE__CUT, "", name, 0);
}

bool frame_is_own(const struct frame *frame)
{
	return frame->module->role == TRACE__FRAME_ROLE__OWN;
}

// Stripping leaves the unwind tables, which say where each function begins.
static uint32_t offset_in_function(struct image *image, uint64_t rel_pc)
{
	struct cfi_function function;
	if (!cfi_find(image, rel_pc, &function) || rel_pc - function.start > UINT32_MAX)
		return 0;
	return (uint32_t)(rel_pc - function.start);
}

// The look-up may index the image, so it is made without the lock. Two threads may both make it.
struct frame_name frame_symbol(struct frame_table *table, const struct frame *frame)
{
	struct image *image;
	{
		LOCK_SCOPE(&table->mutex);
		if (frame->has_symbol)
			return frame->name;
		image = image_ref(frame->image);
	}
	struct image_symbol symbol;
	bool found = image_symbol_at(image, frame->rel_pc, &symbol);
	uint32_t function_offset = found ? 0 : offset_in_function(image, frame->rel_pc);

	pthread_mutex_lock(&table->mutex);
	struct frame_name name = name_locked(table, found ? symbol.name : NULL);
	name.function_offset = function_offset;
	table->frames.items[frame->number]->name = name;
	table->frames.items[frame->number]->has_symbol = true;
	pthread_mutex_unlock(&table->mutex);
	image_unref(image);
	return name;
}

struct image *frame_take_image(struct frame_table *table, struct frame *frame)
{
	frame_symbol(table, frame);
	LOCK_SCOPE(&table->mutex);
	return take_ptr(&frame->image);
}

void frame_table_note_process(struct frame_table *table, pid_t pid)
{
	int seen = 0;
	if (!atomic_compare_exchange_strong(&table->sampled_process, &seen, pid) && seen != pid)
		atomic_store(&table->sampled_process, SEVERAL_PROCESSES);
}

void frame_table_note_use(struct frame_table *table, const struct frame *const *frames,
			  size_t count)
{
	LOCK_SCOPE(&table->mutex);
	for (size_t i = 0; i < count; i++) {
		struct frame *frame = table->frames.items[frames[i]->number];
		if (!frame->used)
			namer_publish(table->namer, frame);
		frame->used = true;
	}
}
