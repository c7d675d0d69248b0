#include "unwind/maps.h"

#include <stdlib.h>
#include <string.h>

static bool take_number(char **at, int base, char terminator, uint64_t *number)
{
	char *end = NULL;
	*number = strtoull(*at, &end, base);
	if (end == *at || (*end != terminator && *end))
		return false;
	*at = end + (*end != '\0');
	return true;
}

// The kernel writes a newline in a path as \012, and escapes nothing else.
static void unescape_newlines(char *path)
{
	char *to = path;
	for (const char *from = path; *from;) {
		bool is_escape = *from == '\\' && !strncmp(from, "\\012", 4);
		*to++ = (char)(is_escape ? '\n' : *from);
		from += is_escape ? 4 : 1;
	}
	*to = '\0';
}

// START-END r-xp OFFSET MAJOR:MINOR INODE PATH
static bool parse_line(char *line, struct mapped_range *range)
{
	char *at = strchr(line, ' ');
	if (!at || strnlen(at, 6) < 6 || at[3] != 'x' || at[5] != ' ')
		return false;
	at += 6;
	uint64_t major = 0, minor = 0;
	*range = (struct mapped_range){ 0 };
	if (!take_number(&line, 16, '-', &range->start) ||
	    !take_number(&line, 16, ' ', &range->end) ||
	    !take_number(&at, 16, ' ', &range->offset) || !take_number(&at, 16, ':', &major) ||
	    !take_number(&at, 16, ' ', &minor) || !take_number(&at, 10, ' ', &range->inode))
		return false;
	range->major = (uint32_t)major;
	range->minor = (uint32_t)minor;
	at += strspn(at, " ");
	unescape_newlines(at);
	range->path = at;
	return range->start < range->end;
}

bool maps_next_executable(char **text, struct mapped_range *range)
{
	while (*text) {
		if (parse_line(strsep(text, "\n"), range))
			return true;
	}
	return false;
}
