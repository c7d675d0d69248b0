#include "report/listing.h"

#include "base/file.h"
#include "report/names.h"

#define GAP 2
#define MAX_PLACE_COLUMNS 32
#define MIN_NAME_COLUMNS 20
#define MAX_CALLERS 6
#define CALLER_COLUMNS 32
#define CALLER_ARROW "← "

struct layout {
	unsigned cells[LISTING_MAX_COLUMNS];
	unsigned name, place;
	char **names, **places;
};

struct listing_row *listing_add_name(struct listing *listing, const char *name)
{
	VEC_PUSH(&listing->rows, (struct listing_row){ .name = name });
	return &VEC_LAST(&listing->rows);
}

struct listing_row *listing_add_stack(struct listing *listing, uint32_t stack)
{
	struct listing_row *row =
		listing_add_name(listing, stack_function(listing->profile, stack)->name);
	row->place = stack_frame(listing->profile, stack);
	row->callers = listing->profile->stacks.items[stack].parent;
	return row;
}

// The base name, with its folder if another row has a different file of that name.
static const char *file_label(const struct listing *listing, const char *file)
{
	const char *name = path_base_name(file);
	for (size_t i = 0; i < MIN(listing->rows.count, 200) && name > file; i++) {
		const struct profile_frame *other = listing->rows.items[i].place;
		if (other && other->file != file && !strcmp(path_base_name(other->file), name)) {
			const char *slash = memrchr(file, '/', name - 1 - file);
			return slash ? slash + 1 : file;
		}
	}
	return name;
}

static char *place_of(const struct listing *listing, const struct profile_frame *frame)
{
	if (!frame || !listing->profile->functions.items[frame->function].named)
		return xstrdup("");
	const char *library = path_base_name(listing->profile->mappings.items[frame->mapping].path);
	CLEANUP(drop_free)
	char *text =
		!*frame->file ? xstrdup(library)
		: frame->line ? xasprintf("%s:%u", file_label(listing, frame->file), frame->line)
			      : xstrdup(file_label(listing, frame->file));
	return text_fit(text, MAX_PLACE_COLUMNS);
}

static unsigned prefix_columns(const struct listing_row *row)
{
	return row->prefix ? text_columns(row->prefix) : 0;
}

// Returns the columns that the figures take.
static unsigned measure_cells(const struct listing *listing, struct layout *layout)
{
	unsigned used = GAP;
	for (size_t column = 0; column < LISTING_MAX_COLUMNS; column++) {
		unsigned width = 0;
		VEC_EACH(row, &listing->rows)
			width = MAX(width, text_columns(row->cells[column].text));
		if (width && listing->headers[column])
			width = MAX(width, text_columns(listing->headers[column]));
		layout->cells[column] = width;
		used += width ? width + GAP : 0;
	}
	return used;
}

static void measure(const struct listing *listing, unsigned width, struct layout *layout)
{
	size_t count = listing->rows.count;
	unsigned used = measure_cells(listing, layout), deepest = 0;
	CLEANUP(drop_free) const char **names = xcalloc(count, sizeof(*names));
	layout->places = xcalloc(count, sizeof(*layout->places));
	for (size_t i = 0; i < count; i++) {
		names[i] = listing->rows.items[i].name;
		layout->places[i] = place_of(listing, listing->rows.items[i].place);
		layout->place = MAX(layout->place, text_columns(layout->places[i]));
		deepest = MAX(deepest, prefix_columns(&listing->rows.items[i]));
	}
	used += deepest + (layout->place ? layout->place + GAP : 0);
	layout->names = names_shorten(names, count, MAX(width, used + MIN_NAME_COLUMNS) - used);
	for (size_t i = 0; i < count; i++) {
		// A name with nothing after it need not line up with the others.
		if (*layout->places[i] || listing->rows.items[i].callers)
			layout->name =
				MAX(layout->name, text_columns(layout->names[i]) +
							  prefix_columns(&listing->rows.items[i]));
	}
}

static unsigned pad(struct terminal *terminal, unsigned from, unsigned to)
{
	return to > from ? terminal_print(terminal, STYLE_PLAIN, "%*s", (int)(to - from), "") : 0;
}

static unsigned print_cell(struct terminal *terminal, enum style style, const char *text,
			   unsigned width)
{
	if (!width)
		return 0;
	pad(terminal, text_columns(text), width);
	terminal_print(terminal, style, "%s", text);
	return width + pad(terminal, 0, GAP);
}

// Shows the program's own named callers, without repeats, for as long as they fit whole.
static void print_callers(const struct listing *listing, const struct listing_row *row,
			  struct terminal *terminal, unsigned column, unsigned start)
{
	const struct profile *profile = listing->profile;
	const char *previous = row->name;
	int shown = 0;
	for (uint32_t at = row->callers; at && shown < MAX_CALLERS;
	     at = profile->stacks.items[at].parent) {
		const struct profile_function *function = stack_function(profile, at);
		if (!strcmp(previous, "main") || !strcmp(function->name, "_start"))
			return;
		if (!function->named || function->role != ROLE_PROGRAM ||
		    stack_frame(profile, at)->in_runtime || function->name == previous)
			continue;
		CLEANUP(drop_free) char *name = name_gist(function->name, CALLER_COLUMNS);
		if (start + text_columns(CALLER_ARROW) + text_columns(name) > terminal->width)
			return;
		pad(terminal, column, start);
		column = start + terminal_print(terminal, STYLE_DIM, CALLER_ARROW "%s", name);
		start = column + 1;
		previous = function->name;
		shown++;
	}
}

static void print_row(const struct listing *listing, const struct layout *layout, size_t index,
		      struct terminal *terminal)
{
	const struct listing_row *row = &listing->rows.items[index];
	unsigned column = pad(terminal, 0, GAP);
	for (size_t i = 0; i < LISTING_MAX_COLUMNS; i++)
		column += print_cell(terminal, listing->headers[i] ? STYLE_PLAIN : STYLE_DIM,
				     row->cells[i].text, layout->cells[i]);
	unsigned place_start = column + layout->name + GAP;
	column += terminal_print(terminal, STYLE_DIM, "%s", row->prefix ? row->prefix : "");
	column += terminal_print(terminal, STYLE_NAME, "%s", layout->names[index]);
	if (*layout->places[index]) {
		column += pad(terminal, column, row->prefix ? column + GAP : place_start);
		column += terminal_print(terminal, STYLE_PLAIN, "%s", layout->places[index]);
	}
	print_callers(listing, row, terminal, column,
		      place_start + (layout->place ? layout->place + GAP : 0));
	terminal_newline(terminal);
}

void listing_print(const struct listing *listing, struct terminal *terminal)
{
	if (!listing->rows.count)
		return;
	struct layout layout = { 0 };
	measure(listing, terminal->width, &layout);
	if (listing->name_header) {
		pad(terminal, 0, GAP);
		for (size_t i = 0; i < LISTING_MAX_COLUMNS; i++)
			print_cell(terminal, STYLE_DIM,
				   listing->headers[i] ? listing->headers[i] : "", layout.cells[i]);
		terminal_print(terminal, STYLE_DIM, "%s", listing->name_header);
		terminal_newline(terminal);
	}
	for (size_t i = 0; i < listing->rows.count; i++)
		print_row(listing, &layout, i, terminal);
	names_free(layout.names, listing->rows.count);
	names_free(layout.places, listing->rows.count);
}

void listing_deinit(struct listing *listing)
{
	VEC_FREE(&listing->rows);
}
