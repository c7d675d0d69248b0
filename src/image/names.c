#include "image/names.h"

#include "base/thread.h"
#include "image/debug_files.h"
#include "image/demangle.h"
#include "image/dwarf_index.h"
#include "image/private.h"

#include <string.h>

// A file whose symbols add to the image's own.
struct symbol_source {
	const struct elf_file *file;
	struct symbol_index index;
	bool is_indexed;
};

struct names {
	pthread_mutex_t lock;
	struct elf_file *found_elsewhere;
	struct elf_file *mini_debug_info;
	struct symbol_source sources[3];
	struct dwarf_index *dwarf;
	struct interner strings;
};

static void *create_names(struct image *image)
{
	struct names *names = NEW(struct names);
	pthread_mutex_init(&names->lock, NULL);
	const struct elf_file *own = image_intact(image) ? image->file : NULL;
	const struct elf_file *with_dwarf = own;
	if (!debug_file_has_dwarf(with_dwarf))
		with_dwarf = names->sources[0].file = image_local_debug_file(image);
	if (!debug_file_has_dwarf(with_dwarf))
		with_dwarf = names->sources[1].file = names->found_elsewhere =
			debug_file_find_elsewhere(image);
	names->dwarf = dwarf_index_open(image, with_dwarf, &names->strings);

	const struct elf_file *program = own ? own : names->found_elsewhere;
	if (!names->dwarf && program)
		names->sources[2].file = names->mini_debug_info =
			section_open_mini_debug_info(program);
	return names;
}

static void destroy_names(void *value)
{
	struct names *names = value;
	dwarf_index_close(names->dwarf);
	for (size_t i = 0; i < ARRAY_SIZE(names->sources); i++)
		symbol_index_deinit(&names->sources[i].index);
	elf_file_close(names->found_elsewhere);
	elf_file_close(names->mini_debug_info);
	interner_deinit(&names->strings);
	pthread_mutex_destroy(&names->lock);
	free(names);
}

static char *find_symbol_in(struct symbol_source *source, uint64_t address)
{
	if (!source->file)
		return NULL;
	if (!source->is_indexed)
		symbol_index_init(&source->index, source->file);
	source->is_indexed = true;
	const struct function_symbol *function = symbol_index_find(&source->index, address);
	if (!function || !function->name[0])
		return NULL;
	char *name = xstrndup(function->name, MAX_NAME_BYTES);
	if (elf_file_intact(source->file))
		return name;
	free(name);
	return NULL;
}

static const char *symbol_name(struct image *image, struct names *names, uint64_t address)
{
	struct image_symbol own;
	CLEANUP(drop_free)
	char *symbol = image_symbol_at(image, address, &own) ? xstrdup(own.name) : NULL;
	for (size_t i = 0; !symbol && i < ARRAY_SIZE(names->sources); i++)
		symbol = find_symbol_in(&names->sources[i], address);
	if (!symbol)
		return NULL;
	CLEANUP(drop_free) char *readable = demangle(symbol);
	return interner_get(&names->strings, intern_text(&names->strings, readable));
}

static bool is_stub(const char *name)
{
	const char *at = name ? strrchr(name, '@') : NULL;
	return at && strcmp(at, "@plt") == 0;
}

size_t image_describe(struct image *image, uint64_t address,
		      struct image_frame frames[static IMAGE_MAX_INLINED])
{
	struct names *names =
		image_slot(image, (enum image_slot)SLOT_NAMES, create_names, destroy_names);
	LOCK_SCOPE(&names->lock);
	// The symbol is preferred to DWARF's name, so that a function is called the same with and
	// without debug files, and by the name that its callers use.
	const char *physical = symbol_name(image, names, address);
	size_t count = 0;
	if (names->dwarf && !is_stub(physical))
		count = dwarf_index_describe(names->dwarf, address, !physical, frames);
	if (physical && !count)
		frames[count++] = (struct image_frame){ 0 };
	if (physical)
		frames[count - 1].function = physical;
	return count;
}
