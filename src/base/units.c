#include "base/units.h"

#include "base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
	const char *names; // Separated by spaces.
	uint64_t scale;
};

static const struct unit size_units[] = {
	{ "b byte bytes", 1 },	{ "k kb ki kib", KIB },	     { "m mb mi mib", MIB },
	{ "g gb gi gib", GIB }, { "t tb ti tib", KIB *GIB }, { NULL, 0 },
};

static const struct unit time_units[] = {
	{ "us \xc2\xb5s", NS_PER_US },
	{ "ms msec", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_S },
	{ "m min mins minute minutes", 60 * NS_PER_S },
	{ "h hr hrs hour hours", 3600 * NS_PER_S },
	{ "d day days", 86400 * NS_PER_S },
	{ NULL, 0 },
};

// Text pasted from a page may hold a no-break space, plain or narrow.
static size_t space_length(const char *at)
{
	if (!strncmp(at, "\xc2\xa0", 2))
		return 2;
	return !strncmp(at, "\xe2\x80\xaf", 3) ? 3 : isspace((unsigned char)*at) != 0;
}

static const char *skip_spaces(const char *at)
{
	for (size_t length; (length = space_length(at));)
		at += length;
	return at;
}

static uint64_t find_scale(const struct unit *units, const char *word, size_t length)
{
	for (; units->names; units++) {
		for (const char *name = units->names; *name; name += strspn(name, " ")) {
			size_t name_length = strcspn(name, " ");
			if (name_length == length && !strncasecmp(name, word, length))
				return units->scale;
			name += name_length;
		}
	}
	return 0;
}

// Reads a number and its unit, and adds their product to the total. With no unit the scale is
// `bare_scale`, and 0 refuses.
static bool read_term(const char **text, const struct unit *units, uint64_t bare_scale,
		      long double *total)
{
	const char *at = *text;
	long double number = 0, divisor = 1;
	bool has_digits = false;
	for (bool in_fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !in_fraction);
	     at++) {
		if (*at == '.') {
			in_fraction = true;
			continue;
		}
		number = number * 10 + (*at - '0');
		divisor *= in_fraction ? 10 : 1;
		has_digits = true;
	}
	const char *word = at = skip_spaces(at);
	while (*at && !isdigit((unsigned char)*at) && !space_length(at))
		at++;
	uint64_t scale = at == word ? bare_scale : find_scale(units, word, at - word);
	*total += number * scale / divisor;
	*text = skip_spaces(at);
	return has_digits && scale;
}

static struct error *round_total(const char *text, long double total, uint64_t *value)
{
	if (!(total < (long double)INT64_MAX))
		return error_create("'%s' is too large", text);
	*value = (uint64_t)(total + 0.5L);
	return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
	const char *at = skip_spaces(text);
	long double total = 0;
	if (!read_term(&at, size_units, 1, &total) || *at)
		return error_hint(error_create("'%s' is not a size", text),
				  "write it like 4096, 4k, 4KB, 4 KiB or 1.5M (powers of 1024)");
	return round_total(text, total, bytes);
}

struct error *parse_duration(const char *text, uint64_t *ns)
{
	const char *at = skip_spaces(text);
	long double total = 0;
	// Only a lone number may go without a unit: "1m30" and "1 000" could mean several things.
	const char *after_number = skip_spaces(at + strspn(at, "0123456789."));
	uint64_t bare_scale = *after_number ? 0 : NS_PER_S;
	do {
		if (!read_term(&at, time_units, bare_scale, &total))
			return error_hint(error_create("'%s' is not a time", text),
					  "write it like 30 (seconds), 500ms, 2m or 1h");
	} while (*at);
	return round_total(text, total, ns);
}

struct error *parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	const char *at = skip_spaces(text);
	bool valid = isdigit((unsigned char)*at);
	uint64_t value = 0;
	for (; isdigit((unsigned char)*at); at++)
		valid &= !__builtin_mul_overflow(value, 10, &value) &&
			 !__builtin_add_overflow(value, *at - '0', &value);
	if (!valid || *skip_spaces(at) || value < min || value > max)
		return error_create("'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
				    min, max);
	*number = value;
	return NULL;
}

static struct short_text three_digits(double value, const char *unit)
{
	struct short_text out;
	int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, unit);
	return out;
}

struct short_text format_size(uint64_t bytes)
{
	static const char *const names[] = { "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	if (bytes < KIB) {
		struct short_text out;
		snprintf(out.text, sizeof(out.text), "%" PRIu64 " B", bytes);
		return out;
	}
	double value = (double)bytes / 1024;
	size_t unit = 0;
	for (; value >= 1023.5 && unit + 1 < ARRAY_SIZE(names); unit++)
		value /= 1024;
	return three_digits(value, names[unit]);
}

struct short_text format_duration(uint64_t ns)
{
	struct short_text out;
	uint64_t seconds = ns / NS_PER_S, minutes = seconds / 60;
	if (ns < NS_PER_S - NS_PER_MS / 2)
		snprintf(out.text, sizeof(out.text), "%.0f ms", (double)ns / NS_PER_MS);
	else if (!minutes)
		out = three_digits((double)ns / NS_PER_S, "s");
	else if (minutes < 60)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "m %02" PRIu64 "s", minutes,
			 seconds % 60);
	else
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "h %02" PRIu64 "m", minutes / 60,
			 minutes % 60);
	return out;
}

struct short_text format_count(uint64_t count)
{
	struct short_text out = { 0 };
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	char *at = out.text;
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return out;
}
