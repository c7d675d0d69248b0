#include "report/listing.h"

#include "base/file.h"
#include "base/text.h"
#include "report/names.h"

#include <inttypes.h>

#define GAP 2
#define MAX_PLACE_COLUMNS 32
#define MIN_PLACE_COLUMNS 12
#define MIN_NAME_COLUMNS 12
#define NAME_COLUMNS_BEFORE_PLACE 20
#define ROOM_FOR_LIBRARY 64 // With less, callers say more than a library's name would.
#define NAME_COLUMNS_BEFORE_CALLERS 44
#define MAX_CALLERS 6
#define CALLER_COLUMNS 32
#define MIN_CALLER_COLUMNS 16
#define CALLER_ARROW "← "

struct layout {
	unsigned cells[LISTING_MAX_COLUMNS];
	unsigned room; // What the figures leave.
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

// On a narrow terminal the place goes below the name.
static bool has_place_below(unsigned room)
{
	return room < MIN_NAME_COLUMNS + GAP + MIN_PLACE_COLUMNS;
}

// Code without a name is called after its function's start, which need not be the row's address.
static char *address_of(const struct listing_row *row)
{
	char address[32];
	snprintf(address, sizeof(address), "0x%" PRIx64, row->place->address);
	bool adds = strstr(row->name, "+0x") && !text_ends_with(row->name, address);
	return adds ? xasprintf("at %s", address) : xstrdup("");
}

// `room` is for the name and the place together.
static char *place_of(const struct listing *listing, const struct listing_row *row, unsigned room)
{
	const struct profile_frame *frame = row->place;
	if (!frame)
		return xstrdup("");
	if (!listing->profile->functions.items[frame->function].named)
		return address_of(row);
	const char *library = path_base_name(listing->profile->mappings.items[frame->mapping].path);
	CLEANUP(drop_free)
	char *text = !*frame->file ? xstrdup(library)
		     : frame->line
			     ? xasprintf("%s:%u", file_label(listing, frame->file), frame->line)
			     : xstrdup(file_label(listing, frame->file));
	if (!*frame->file && room < ROOM_FOR_LIBRARY)
		return xstrdup("");
	if (has_place_below(room))
		return text_fit(text, MAX(room, MIN_PLACE_COLUMNS));
	unsigned name = MIN(text_columns(row->name), NAME_COLUMNS_BEFORE_PLACE);
	unsigned left = room - MIN(room, name + GAP);
	return text_fit(text, MIN(MAX(left, MAX(room / 3, MIN_PLACE_COLUMNS)), MAX_PLACE_COLUMNS));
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

// Each name takes what its own row leaves. Places line up as far as the long names let them.
static void measure(const struct listing *listing, unsigned width, struct layout *layout)
{
	size_t count = listing->rows.count;
	unsigned used = measure_cells(listing, layout);
	unsigned room = layout->room = width - MIN(used, width);
	CLEANUP(drop_free) const char **names = xcalloc(count, sizeof(*names));
	CLEANUP(drop_free) unsigned *widths = xcalloc(count, sizeof(*widths));
	layout->places = xcalloc(count, sizeof(*layout->places));
	for (size_t i = 0; i < count; i++) {
		const struct listing_row *row = &listing->rows.items[i];
		unsigned left = room - MIN(prefix_columns(row), room);
		names[i] = row->name;
		layout->places[i] = place_of(listing, row, left);
		unsigned place = has_place_below(left) ? 0 : text_columns(layout->places[i]);
		layout->place = MAX(layout->place, place);
		widths[i] = MAX(left - MIN(place ? place + GAP : 0, left), MIN_NAME_COLUMNS);
		if (row->callers)
			widths[i] = MIN(widths[i], MAX(NAME_COLUMNS_BEFORE_CALLERS, room / 2));
	}
	layout->names = names_shorten_each(names, widths, count);
	for (size_t i = 0; i < count; i++) {
		// Places matter more than callers, so a name without one does not push them aside.
		if (layout->place ? *layout->places[i] != '\0'
				  : listing->rows.items[i].callers != 0)
			layout->name = MAX(layout->name, text_columns(layout->names[i]));
	}
	layout->name = MIN(layout->name, room - MIN(layout->place + GAP, room));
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

// Rust's is crate::main.
static bool is_main(const char *name)
{
	return !strcmp(name, "main") || text_ends_with(name, "::main");
}

// Shows the program's own named callers, without repeats, for as long as they fit whole. They
// begin at `start` if there is room.
static void print_callers(const struct listing *listing, const struct listing_row *row,
			  struct terminal *terminal, unsigned column, unsigned start)
{
	const struct profile *profile = listing->profile;
	const char *previous = row->name;
	int shown = 0;
	start = MAX(start, column + GAP);
	for (uint32_t at = row->callers; at && shown < MAX_CALLERS && !is_main(previous);
	     at = profile->stacks.items[at].parent) {
		const struct profile_function *function = stack_function(profile, at);
		if (!function->named || function->role != ROLE_PROGRAM ||
		    stack_frame(profile, at)->in_runtime || function->name == previous ||
		    !strcmp(function->name, "_start"))
			continue;
		// The nearest caller says most, so it is shortened rather than left out.
		unsigned left = terminal->width -
				MIN(column + GAP + text_columns(CALLER_ARROW), terminal->width);
		CLEANUP(drop_free)
		char *name = name_gist(function->name,
				       shown ? CALLER_COLUMNS
					     : MIN(MAX(left, MIN_CALLER_COLUMNS), CALLER_COLUMNS));
		unsigned needed = text_columns(CALLER_ARROW) + text_columns(name);
		if (!shown && start + needed > terminal->width)
			start = column + GAP;
		if (start + needed > terminal->width)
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
	if (*layout->places[index] &&
	    has_place_below(layout->room - MIN(prefix_columns(row), layout->room))) {
		terminal_newline(terminal);
		column = pad(terminal, 0, place_start - layout->name - GAP + prefix_columns(row));
		column += terminal_print(terminal, STYLE_PLAIN, "%s", layout->places[index]);
	} else if (*layout->places[index]) {
		column += pad(terminal, column, MAX(column + GAP, row->prefix ? 0 : place_start));
		column += terminal_print(terminal, STYLE_PLAIN, "%s", layout->places[index]);
	}
	print_callers(listing, row, terminal, column,
		      place_start + (*layout->places[index] ? layout->place + GAP : 0));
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
		CLEANUP(drop_free)
		char *header =
			text_fit_start(listing->name_header, MAX(layout.room, MIN_NAME_COLUMNS));
		terminal_print(terminal, STYLE_DIM, "%s", header);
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
