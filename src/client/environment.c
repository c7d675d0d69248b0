#include "client/environment.h"

#include <string.h>
#include <unistd.h>

#include "client/lifecycle.h"

#define PRELOAD_PREFIX "LD_PRELOAD="
#define CONTACT_PREFIX WIRE_CONTACT_VARIABLE "="

extern void *__libc_stack_end;

static const char *value_of(const char *entry, const char *prefix)
{
	size_t length = strlen(prefix);
	return entry[0] == prefix[0] && strncmp(entry, prefix, length) == 0 ? entry + length : NULL;
}

// Not strcspn(), whose code and table would cost every process two page faults.
static size_t item_length(const char *list)
{
	return (size_t)(MIN(strchrnul(list, ':'), strchrnul(list, ' ')) - list);
}

static bool is_client(const char *item, size_t length)
{
	static const char name[] = "libcairn.so";
	const char *own = lifecycle_library_path(), *slash = memrchr(item, '/', length);
	const char *base = slash ? slash + 1 : item;
	return (length && length == strlen(own) && !memcmp(item, own, length)) ||
	       (item + length == base + strlen(name) && !memcmp(base, name, strlen(name)));
}

static bool lists_client(const char *list)
{
	for (size_t length; *list; list += length + (list[length] != '\0')) {
		length = item_length(list);
		if (is_client(list, length))
			return true;
	}
	return false;
}

struct environment environment_read(char *const *entries)
{
	struct environment environment = { .entries = entries };
	for (; entries && *entries; entries++, environment.count++) {
		// The loader takes the last of several, and getenv() the first.
		if (value_of(*entries, PRELOAD_PREFIX))
			environment.preload = value_of(*entries, PRELOAD_PREFIX);
		if (!environment.contact)
			environment.contact = value_of(*entries, CONTACT_PREFIX);
	}
	environment.preloads_client = environment.preload && lists_client(environment.preload);
	return environment;
}

bool environment_has_other_engine(const struct environment *environment,
				  const struct wire_contact *contact)
{
	struct wire_contact named;
	return environment->contact && wire_contact_parse(&named, environment->contact) &&
	       named.token != contact->token;
}

static size_t array_size(const struct environment *environment)
{
	return (environment->count + 3) * sizeof(char *);
}

size_t environment_rewrite_size(const struct environment *environment, const char *library)
{
	return array_size(environment) + sizeof(CONTACT_PREFIX) + WIRE_CONTACT_BYTES +
	       sizeof(PRELOAD_PREFIX) + strlen(library) + 1 +
	       (environment->preload ? strlen(environment->preload) : 0);
}

// Returns false if the list comes out empty.
static bool write_preload(char *text, const char *first, const char *others)
{
	char *start = stpcpy(text, PRELOAD_PREFIX), *end = stpcpy(start, first);
	for (size_t length; others && *others; others += length + (others[length] != '\0')) {
		length = item_length(others);
		if (!length || is_client(others, length))
			continue;
		if (end > start)
			*end++ = ':';
		end = mempcpy(end, others, length);
	}
	*end = '\0';
	return end > start;
}

// Additions come first and end with the contact, for environment_hide_additions().
char **environment_rewrite(const struct environment *environment, const char *library,
			   const struct wire_contact *contact, void *memory)
{
	char **copy = memory, **end = copy;
	char *preload = (char *)memory + array_size(environment);
	bool has_preload = write_preload(preload, contact ? library : "", environment->preload);
	if (has_preload && !environment->preload)
		*end++ = preload;
	if (contact) {
		*end = preload + strlen(preload) + 1;
		wire_contact_format(contact, stpcpy(*end++, CONTACT_PREFIX));
	}
	for (size_t i = 0; i < environment->count; i++) {
		char *entry = environment->entries[i];
		if (!value_of(entry, PRELOAD_PREFIX) && !value_of(entry, CONTACT_PREFIX))
			*end++ = entry;
	}
	if (has_preload && environment->preload)
		*end++ = preload;
	*end = NULL;
	return copy;
}

// The array stays as it is: some runtimes find the auxiliary vector at its end.
void environment_hide_additions(void)
{
	char **entry = environ;
	if (!entry || !*entry)
		return;
	const char *preload = value_of(*entry, PRELOAD_PREFIX);
	if (preload && is_client(preload, strlen(preload)) && !preload[item_length(preload)])
		entry++;
	if (*entry && value_of(*entry, CONTACT_PREFIX))
		environ = entry + 1;
}

char **environment_at_exec(void)
{
	const long *argument_count = __libc_stack_end;
	char **arguments = (char **)(argument_count + 1);
	return arguments + *argument_count + 1;
}
