#include "report/names.h"

#include "base/intern.h"
#include "base/text.h"

#include <ctype.h>

#define ELLIPSIS "…"
#define ANONYMOUS "(anonymous namespace)"

enum brevity {
	WHOLE,
	NO_RETURN_TYPE,
	UNQUALIFIED_ARGUMENTS,
	SHALLOW_TEMPLATES,
	NO_PARAMETERS,
	NO_TEMPLATES,
	NO_OUTER_SCOPES,
	NO_SCOPES,
	BREVITY_COUNT,
};

// The length of the token at `at` that must not be read as brackets or spaces, or 0.
static size_t opaque_length(const char *name, const char *at)
{
	if (*at == '-' && at[1] == '>')
		return 2;
	if (*at == '(' && text_starts_with(at, ANONYMOUS))
		return strlen(ANONYMOUS);
	if (*at != 'o' || !text_starts_with(at, "operator") ||
	    (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
		return 0;
	const char *end = at + strlen("operator");
	if (text_starts_with(end, "()"))
		return end + 2 - at;
	if (*end == ' ')
		return end + strcspn(end, "(<") - at;
	end += strspn(end, "<>=!+-*/%&|^~,[]");
	return end + (*end == ' ') - at;
}

static int depth_change(char byte)
{
	if (byte == '<' || byte == '(' || byte == '{' || byte == '[')
		return 1;
	return byte == '>' || byte == ')' || byte == '}' || byte == ']' ? -1 : 0;
}

struct name_parts name_split(const char *name)
{
	size_t length = strlen(name), after_space = 0;
	struct name_parts parts = { 0, length };
	int depth = 0;
	for (size_t i = 0; i < length; i++) {
		size_t opaque = opaque_length(name, name + i);
		if (opaque) {
			i += opaque - 1;
			continue;
		}
		if (!depth && name[i] == '(' && i > after_space)
			parts = (struct name_parts){ parts.end < length ? parts.start : after_space,
						     i };
		else if (!depth && name[i] == ' ')
			after_space = i + 1;
		depth = MAX(depth + depth_change(name[i]), 0);
	}
	return parts;
}

// Copies text with what lies deeper than `keep` angle brackets replaced by `filler`. Rust's
// "<Type as Trait>" at the start of a name is a scope, not arguments.
static void append_shallow(struct buf *out, const char *text, size_t size, int keep,
			   const char *filler)
{
	bool in_scope = size && *text == '<';
	int depth = in_scope ? -1 : 0;
	for (size_t i = 0; i < size; i++) {
		size_t opaque = opaque_length(text, text + i);
		size_t step = opaque ? MIN(opaque, size - i) : 1;
		bool opens = !opaque && text[i] == '<', closes = !opaque && text[i] == '>';
		if (opens && depth++ == keep)
			buf_puts(out, filler);
		if (depth <= keep)
			buf_append(out, text + i, step);
		if (closes && depth)
			depth--;
		i += step - 1;
	}
}

static bool is_word_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_';
}

// Spells the standard library's names as people write them.
static char *tidy(const char *name)
{
	static const char *const spellings[][2] = {
		{ "[abi:cxx11]", "" },
		{ "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
		  "std::string" },
		{ "std::__1::basic_string<char, std::__1::char_traits<char>, "
		  "std::__1::allocator<char> >",
		  "std::string" },
		{ "std::basic_string_view<char, std::char_traits<char> >", "std::string_view" },
		{ "std::__cxx11::", "std::" },
		{ "std::__1::", "std::" },
	};
	struct buf out = { 0 };
	while (*name) {
		size_t i = 0;
		while (i < ARRAY_SIZE(spellings) &&
		       (*name != *spellings[i][0] || !text_starts_with(name, spellings[i][0])))
			i++;
		if (i == ARRAY_SIZE(spellings)) {
			buf_putc(&out, *name++);
			continue;
		}
		buf_puts(&out, spellings[i][1]);
		name += strlen(spellings[i][0]);
		name += text_starts_with(name, " >");
	}
	return buf_take(&out);
}

// "<a::Doc as b::Clone>::clone(std::string)" becomes "<Doc as Clone>::clone(string)".
static char *unqualify_arguments(const char *name)
{
	struct buf out = { 0 };
	int depth = 0;
	for (const char *at = name; *at;) {
		size_t step = opaque_length(name, at);
		if (!step && is_word_byte(*at)) {
			while (is_word_byte(at[step]))
				step++;
			if (depth && text_starts_with(at + step, "::")) {
				at += step + 2;
				continue;
			}
		} else if (!step) {
			depth = MAX(depth + depth_change(*at), 0);
			step = 1;
		}
		buf_append(&out, at, step);
		at += step;
	}
	return buf_take(&out);
}

// Closures and operators say nothing without the scope before them, so they do not count.
static const char *last_scopes(const char *name, size_t count)
{
	const char *starts[2] = { name, name };
	int depth = 0;
	for (const char *at = name; *at; at++) {
		size_t opaque = opaque_length(name, at);
		if (opaque) {
			at += opaque - 1;
			continue;
		}
		depth = MAX(depth + depth_change(*at), 0);
		if (!depth && at[0] == ':' && at[1] == ':' && at[2] != '{' && at[2] != '<' &&
		    !text_starts_with(at + 2, "operator")) {
			starts[1] = starts[0];
			starts[0] = at + 2;
		}
	}
	return starts[count - 1];
}

static char *abbreviate(const char *name, enum brevity brevity)
{
	if (brevity == WHOLE)
		return xstrdup(name);
	const char *qualified = name + name_split(name).start;
	if (brevity == NO_RETURN_TYPE)
		return xstrdup(qualified);
	CLEANUP(drop_free) char *plain = unqualify_arguments(qualified);
	if (brevity == UNQUALIFIED_ARGUMENTS)
		return take_ptr(&plain);
	CLEANUP(buf_deinit) struct buf out = { 0 };
	size_t end = brevity == SHALLOW_TEMPLATES ? strlen(plain) : name_split(plain).end;
	append_shallow(&out, plain, end, brevity < NO_TEMPLATES, "<" ELLIPSIS ">");
	const char *text = buf_text(&out), *kept = last_scopes(text, brevity == NO_SCOPES ? 1 : 2);
	if (brevity >= NO_OUTER_SCOPES && kept != text)
		return xasprintf(ELLIPSIS "::%s", kept);
	return buf_take(&out);
}

static bool ends_with_scopes(const char *name, const char *typed)
{
	if (!text_ends_with(name, typed))
		return false;
	size_t before = strlen(name) - strlen(typed);
	return !before || (before >= 2 && !memcmp(name + before - 2, "::", 2));
}

// Without any arguments, and with Rust's "<Type as Trait>::method" as "Type::method".
static char *bare_name(const char *qualified)
{
	CLEANUP(buf_deinit) struct buf shallow = { 0 };
	append_shallow(&shallow, qualified, strlen(qualified), 0, "");
	const char *text = buf_text(&shallow), *rest = *text == '<' ? strchr(text, '>') : NULL;
	char *bare = rest ? xasprintf("%.*s%s", (int)strcspn(text + 1, " >"), text + 1, rest + 1)
			  : xstrdup(text);
	if (text_ends_with(bare, "::"))
		bare[strlen(bare) - 2] = '\0';
	return bare;
}

static bool spelling_answers_to(const char *name, const char *typed)
{
	struct name_parts parts = name_split(name);
	CLEANUP(drop_free) char *qualified = xstrndup(name + parts.start, parts.end - parts.start);
	CLEANUP(drop_free) char *bare = bare_name(qualified);
	return !strcmp(name, typed) || ends_with_scopes(name + parts.start, typed) ||
	       ends_with_scopes(qualified, typed) || ends_with_scopes(bare, typed);
}

bool name_answers_to(const char *name, const char *typed)
{
	CLEANUP(drop_free) char *tidied = tidy(name);
	if (spelling_answers_to(name, typed) || spelling_answers_to(tidied, typed))
		return true;
	// A shortened name, pasted from a report.
	for (enum brevity brevity = 0; strpbrk(typed, "<(" ELLIPSIS) && brevity < BREVITY_COUNT;
	     brevity++) {
		CLEANUP(drop_free) char *shown = abbreviate(tidied, brevity);
		if (!strcmp(shown, typed))
			return true;
	}
	return false;
}

static bool starts_character(char byte)
{
	return ((unsigned char)byte & 0xc0) != 0x80;
}

// East Asian characters and emoji take two columns.
static unsigned columns_at(const char *at)
{
	unsigned char byte = *at;
	if (!starts_character(*at))
		return 0;
	return (byte >= 0xe3 && byte <= 0xed) || byte >= 0xf0 ? 2 : 1;
}

unsigned text_columns(const char *text)
{
	unsigned columns = 0;
	for (; *text; text++)
		columns += columns_at(text);
	return columns;
}

// Keeps at most head_columns of the start, and fills the rest from the end.
static char *fit(const char *text, unsigned width, unsigned head_columns)
{
	CLEANUP(buf_deinit) struct buf printable = { 0 };
	text_append_printable(&printable, text, strlen(text));
	const char *start = buf_text(&printable);
	if (text_columns(start) <= width)
		return buf_take(&printable);
	unsigned room = width ? width - 1 : 0, used = 0;
	const char *head = start, *tail = start + printable.size;
	while (used + columns_at(head) <= MIN(room, head_columns))
		used += columns_at(head++);
	while (used + columns_at(tail - 1) <= room)
		used += columns_at(--tail);
	while (*tail && !starts_character(*tail))
		tail++;
	return xasprintf("%.*s" ELLIPSIS "%s", (int)(head - start), start, tail);
}

char *text_fit(const char *text, unsigned width)
{
	return fit(text, width, width ? (width - 1) / 2 : 0);
}

char *text_fit_start(const char *text, unsigned width)
{
	return fit(text, width, width);
}

static char *shorten_from(const char *name, enum brevity brevity, unsigned width)
{
	CLEANUP(drop_free) char *tidied = tidy(name);
	for (;; brevity++) {
		CLEANUP(drop_free) char *text = abbreviate(tidied, brevity);
		if (text_columns(text) <= width || brevity + 1 == BREVITY_COUNT)
			return text_fit(text, width);
	}
}

static char *shorten(const char *name, unsigned width)
{
	return shorten_from(name, WHOLE, width);
}

char *name_gist(const char *name, unsigned width)
{
	return shorten_from(name, NO_PARAMETERS, width);
}

// Keeps the name's gist and the place where it first differs from its twin.
static char *shorten_apart(const char *name, const char *twin, unsigned width)
{
	CLEANUP(drop_free) char *own = tidy(name);
	CLEANUP(drop_free) char *other = tidy(twin);
	size_t at = 0;
	while (own[at] && own[at] == other[at])
		at++;
	while (at && (is_word_byte(own[at - 1]) || !starts_character(own[at])))
		at--;
	at += text_starts_with(own + at, "std::") ? strlen("std::") : 0;
	size_t length = strcspn(own + at + !!own[at], ",<>():") + !!own[at];
	CLEANUP(drop_free) char *excerpt = xstrndup(own + at, length);
	CLEANUP(drop_free) char *difference = text_fit(excerpt, width / 3);
	unsigned used = text_columns(difference) + strlen(" []");
	CLEANUP(drop_free) char *gist = shorten(name, width > used ? width - used : 1);
	return xasprintf("%s [%s]", gist, difference);
}

static char *shorten_numbered(const char *name, uint32_t number, unsigned width)
{
	CLEANUP(drop_free) char *suffix = xasprintf(" #%u", number);
	CLEANUP(drop_free)
	char *gist = shorten(name, width > strlen(suffix) ? width - strlen(suffix) : 1);
	return xasprintf("%s%s", gist, suffix);
}

// Returns, for each text, the index of another that equals it, or its own if there is none.
static uint32_t *find_twins(char *const *texts, size_t count)
{
	CLEANUP(interner_deinit) struct interner seen = { 0 };
	CLEANUP(drop_free) uint32_t *first = xcalloc(count, sizeof(*first));
	uint32_t *twins = xcalloc(count, sizeof(*twins));
	for (uint32_t i = 0; i < count; i++) {
		bool added;
		uint32_t number = intern(&seen, texts[i], strlen(texts[i]), &added);
		if (added)
			first[number] = i;
		twins[i] = first[number];
		if (twins[twins[i]] == twins[i])
			twins[twins[i]] = i;
	}
	return twins;
}

char **names_shorten_each(const char *const *names, const unsigned *widths, size_t count)
{
	CLEANUP(interner_deinit) struct interner distinct = { 0 };
	CLEANUP(drop_free) unsigned *width = xcalloc(count, sizeof(*width));
	for (size_t i = 0; i < count; i++) {
		uint32_t kind = intern_text(&distinct, names[i]);
		width[kind] = width[kind] ? MIN(width[kind], widths[i]) : widths[i];
	}
	size_t kinds = distinct.entries.count;
	char **texts = xcalloc(kinds, sizeof(*texts));
	for (uint32_t i = 0; i < kinds; i++)
		texts[i] = shorten(interner_get(&distinct, i), width[i]);
	for (int attempt = 0; attempt < 2; attempt++) {
		CLEANUP(drop_free) uint32_t *twins = find_twins(texts, kinds);
		for (uint32_t i = 0; i < kinds; i++) {
			const char *name = interner_get(&distinct, i);
			if (twins[i] == i)
				continue;
			free(texts[i]);
			texts[i] = attempt ? shorten_numbered(name, i + 1, width[i])
					   : shorten_apart(name, interner_get(&distinct, twins[i]),
							   width[i]);
		}
	}
	char **result = xcalloc(count, sizeof(*result));
	for (size_t i = 0; i < count; i++)
		result[i] = xstrdup(texts[intern_text(&distinct, names[i])]);
	names_free(texts, kinds);
	return result;
}

char **names_shorten(const char *const *names, size_t count, unsigned width)
{
	CLEANUP(drop_free) unsigned *widths = xcalloc(count, sizeof(*widths));
	for (size_t i = 0; i < count; i++)
		widths[i] = width;
	return names_shorten_each(names, widths, count);
}

void names_free(char **names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(names[i]);
	free(names);
}
