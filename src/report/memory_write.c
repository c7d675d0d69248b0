#include "base/units.h"
#include "report/memory.h"

#include <string.h>

#define MAX_KILLED_SHOWN 3
#define INDENT "  "

// Writes pieces of text on indented lines, starting a new line where one would not fit.
struct flow {
	struct terminal *terminal;
	unsigned column;
};

static void flow_put(struct flow *flow, enum style style, const char *text, size_t length)
{
	if (flow->column && flow->column + 1 + length > flow->terminal->width) {
		terminal_newline(flow->terminal);
		flow->column = 0;
	}
	flow->column += terminal_print(flow->terminal, STYLE_PLAIN, flow->column ? " " : INDENT);
	flow->column += terminal_print(flow->terminal, style, "%.*s", (int)length, text);
}

static void flow_put_words(struct flow *flow, enum style style, const char *text)
{
	for (size_t length; *(text += strspn(text, " ")); text += length) {
		length = strcspn(text, " ");
		flow_put(flow, style, text, length);
	}
}

static enum memory_part take_largest(uint64_t parts[MEMORY_PART_COUNT], uint64_t least)
{
	enum memory_part largest = 0;
	for (enum memory_part part = 0; part < MEMORY_REMAINDER; part++)
		if (parts[part] > parts[largest])
			largest = part;
	if (parts[largest] <= least)
		return MEMORY_REMAINDER;
	parts[largest] = 0;
	return largest;
}

// Largest first, leaving out those under a thousandth; the remainder is always there, and last.
static void write_parts(struct terminal *terminal, const struct memory_reading *reading,
			enum memory_detail detail)
{
	struct flow flow = { .terminal = terminal };
	uint64_t unwritten[MEMORY_PART_COUNT];
	memcpy(unwritten, reading->parts, sizeof(unwritten));
	enum memory_part part;
	do {
		part = take_largest(unwritten, reading->resident / 1000);
		uint64_t size = reading->parts[part];
		CLEANUP(drop_free)
		char *text = xasprintf(
			"%s %s (%s)%s", memory_part_info(part)->label, format_size(size).text,
			figure_of_share((int64_t)size, (int64_t)reading->resident).text,
			part == MEMORY_REMAINDER ? "" : ",");
		if (detail == MEMORY_LARGEST_PARTS && flow.column &&
		    flow.column + strlen(text) + strlen("  …") > terminal->width) {
			terminal_print(terminal, STYLE_DIM, " …");
			break;
		}
		flow_put(&flow, STYLE_PLAIN, text, strlen(text));
	} while (part != MEMORY_REMAINDER);
	terminal_newline(terminal);
}

static void write_cause(struct terminal *terminal, const struct memory_account *account)
{
	if (!account->verdict)
		return;
	struct flow flow = { .terminal = terminal };
	flow_put_words(&flow, STYLE_BOLD, "Cause:");
	flow_put_words(&flow, STYLE_PLAIN, account->verdict);
	if (account->advice) {
		CLEANUP(drop_free) char *advice = xasprintf("(see %s)", account->advice);
		flow_put(&flow, STYLE_DIM, advice, strlen(advice));
	}
	terminal_newline(terminal);
}

static void write_account(struct terminal *terminal, const struct profile *profile,
			  const struct memory_account *account, enum memory_detail detail)
{
	const struct memory_reading *reading = &account->reading;
	terminal_print(terminal, STYLE_BOLD, "Resident memory: %s",
		       format_size(reading->resident).text);
	terminal_print(terminal, STYLE_PLAIN, " in %.24s (%d) at %s",
		       profile->processes.items[reading->process].name, reading->pid,
		       format_duration(reading->time_ns).text);
	if (reading->swapped)
		terminal_print(terminal, STYLE_PLAIN, ", and %s in swap",
			       format_size(reading->swapped).text);
	if (account->kill && account->kill->limit)
		terminal_print(terminal, STYLE_PLAIN, "; its limit was %s",
			       format_size(account->kill->limit).text);
	terminal_newline(terminal);
	if (detail != MEMORY_NO_PARTS)
		write_parts(terminal, reading, detail);
	write_cause(terminal, account);
}

bool memory_write_text(struct terminal *terminal, const struct profile *profile,
		       const struct query *query, enum memory_detail detail)
{
	CLEANUP(memory_accounts_deinit) memory_accounts accounts = { 0 };
	memory_accounts_init(&accounts, profile, query);
	if (accounts.count)
		write_account(terminal, profile, &accounts.items[0], detail);
	return accounts.count;
}

bool memory_write_killed(struct terminal *terminal, const struct profile *profile)
{
	CLEANUP(memory_accounts_deinit) memory_accounts accounts = { 0 };
	if (profile->memory.kills.count)
		memory_accounts_init(&accounts, profile, NULL);
	size_t shown = 0;
	VEC_EACH(account, &accounts)
		if (account->kill && shown++ < MAX_KILLED_SHOWN)
			write_account(terminal, profile, account, MEMORY_ALL_PARTS);
	return shown;
}

static void write_account_json(struct json_writer *json, const struct profile *profile,
			       const struct memory_account *account)
{
	const struct memory_reading *reading = &account->reading;
	json_begin_object(json, NULL);
	json_integer(json, "pid", reading->pid);
	json_string(json, "name", profile->processes.items[reading->process].name);
	json_number(json, "seconds", (double)reading->time_ns / 1e9);
	json_integer(json, "resident", (int64_t)reading->resident);
	json_integer(json, "swapped", (int64_t)reading->swapped);
	json_begin_object(json, "parts");
	for (enum memory_part part = 0; part < MEMORY_PART_COUNT; part++)
		json_integer(json, memory_part_info(part)->key, (int64_t)reading->parts[part]);
	json_end_object(json);
	json_integer(json, "mappings_reserved", (int64_t)reading->mappings_reserved);
	json_boolean(json, "estimated", reading->estimated);
	json_string(json, "cause", memory_cause_name(account->cause));
	json_string(json, "verdict", account->verdict);
	const struct memory_kill *kill = account->kill;
	json_string(json, "killed_by", !kill ? NULL : kill->out_of_memory ? "oom" : "sigkill");
	json_end_object(json);
}

void memory_write_json(struct json_writer *json, const struct profile *profile,
		       const struct query *query)
{
	CLEANUP(memory_accounts_deinit) memory_accounts accounts = { 0 };
	memory_accounts_init(&accounts, profile, query);
	json_begin_array(json, "resident_memory");
	VEC_EACH(account, &accounts)
		write_account_json(json, profile, account);
	json_end_array(json);
}
