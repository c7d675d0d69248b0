#include "report/memory.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

// Below this, a process is mostly its libraries and nobody asks why it is so large.
#define SMALL_PROCESS (16 * MIB)
// What runtimes leave allocated when they have freed all that they can.
#define LEFTOVER_BYTES (256 * KIB)
// A state that lasts this long is not a step on the way to another.
#define LASTING_NS (500 * NS_PER_MS)

// What the readings and heaps of one process say as a whole.
struct course {
	const struct memory_reading *chosen;
	const struct memory_reading *halfway; // The last one before half of the chosen one's age.
	const struct memory_reading *first, *last, *before_last, *previous;
	const struct memory_reading *fullest; // With the most in use.
	const struct memory_kill *kill;
	uint64_t most_resident, most_named;
	uint64_t malloc_freed, malloc_left, mmap_left; // By the end of the recording.
	const struct profile_heap *pool;	       // The named heap with the highest peak.
};

const char *memory_cause_name(enum memory_cause cause)
{
	static const char *const names[CAUSE_COUNT] = {
		[CAUSE_NONE] = "none",
		[CAUSE_LEAK] = "leak",
		[CAUSE_LIVE] = "live",
		[CAUSE_OVERHEAD] = "overhead",
		[CAUSE_FRAGMENTATION] = "fragmentation",
		[CAUSE_MMAP] = "mmap",
		[CAUSE_MMAP_LEAK] = "mmap-leak",
		[CAUSE_POOL] = "pool",
		[CAUSE_STACKS] = "stacks",
		[CAUSE_GLOBALS] = "globals",
		[CAUSE_FILES] = "files",
		[CAUSE_SHARED] = "shared",
		[CAUSE_EARLIER] = "earlier",
		[CAUSE_UNKNOWN] = "unknown",
	};
	return names[cause];
}

static void survey_heaps(const struct profile *profile, struct course *courses)
{
	VEC_EACH(heap, &profile->heaps) {
		struct course *course = &courses[heap->process];
		if (strcmp(heap->name, PROFILE_DEFAULT_HEAP) != 0 &&
		    strcmp(heap->name, "mmap") != 0 &&
		    (!course->pool || heap->peak_bytes > course->pool->peak_bytes))
			course->pool = heap;
	}
	VEC_EACH(site, &profile->sites) {
		const struct profile_heap *heap = &profile->heaps.items[site->heap];
		struct course *course = &courses[heap->process];
		uint64_t left = (uint64_t)MAX(site->total.allocated - site->total.freed, 0);
		if (strcmp(heap->name, PROFILE_DEFAULT_HEAP) == 0) {
			course->malloc_freed += (uint64_t)MAX(site->total.freed, 0);
			course->malloc_left += left;
		} else if (strcmp(heap->name, "mmap") == 0) {
			course->mmap_left += left;
		}
	}
}

// The time that --at stands for, or UINT64_MAX.
static uint64_t chosen_moment(const struct profile *profile, const struct query *query)
{
	if (!query || !query->at.given)
		return UINT64_MAX;
	uint64_t time_ns = query->at.is_time ? query->at.time_ns : UINT64_MAX;
	VEC_EACH(snapshot, &profile->snapshots)
		if (snapshot->name && query->at.name && strcmp(snapshot->name, query->at.name) == 0)
			time_ns = snapshot->time_ns;
	return time_ns;
}

static uint64_t time_between(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static uint64_t in_use(const struct memory_reading *reading)
{
	return reading->resident - reading->parts[MEMORY_HELD] - reading->parts[MEMORY_CAIRN];
}

static bool is_near_largest(const struct course *course, const struct memory_reading *reading)
{
	return reading->resident >= course->most_resident / 4 * 3;
}

static void survey_readings(const struct profile *profile, struct course *courses)
{
	VEC_EACH(kill, &profile->memory.kills)
		if (!courses[kill->process].kill || kill->out_of_memory)
			courses[kill->process].kill = kill;
	VEC_EACH(reading, &profile->memory.readings) {
		struct course *course = &courses[reading->process];
		if (!course->first)
			course->first = course->fullest = reading;
		if (in_use(reading) > in_use(course->fullest))
			course->fullest = reading;
		course->before_last = course->last;
		course->last = reading;
		course->most_resident = MAX(course->most_resident, reading->resident);
		course->most_named = MAX(course->most_named, reading->named_heaps_live);
	}
}

// A program that frees everything as it ends leaves the allocator full, which is not fragmentation.
static bool ends_as_it_was(const struct course *course)
{
	const struct memory_reading *last = course->last;
	uint64_t leftover = MAX(course->fullest->malloc_live / 500, LEFTOVER_BYTES);
	bool is_torn_down = last->malloc_live < leftover && last->parts[MEMORY_HELD] > in_use(last);
	return is_near_largest(course, last) && !is_torn_down;
}

// Unless the end will do, takes the last large state that the process grew into or stayed in. One
// that it only passed through while freeing would look like fragmentation too.
static void weigh_reading(struct course *course, const struct memory_reading *reading)
{
	const struct memory_reading *previous = course->previous;
	if (previous && reading->time_ns - previous->time_ns >= LASTING_NS &&
	    is_near_largest(course, previous))
		course->chosen = previous;
	bool grew = previous && in_use(reading) > in_use(previous) + reading->resident / 64;
	if (reading == course->fullest || (grew && is_near_largest(course, reading)) ||
	    (reading == course->last && (course->kill || ends_as_it_was(course))))
		course->chosen = reading;
}

static void choose_readings(const struct profile *profile, uint64_t moment_ns,
			    struct course *courses)
{
	VEC_EACH(reading, &profile->memory.readings) {
		struct course *course = &courses[reading->process];
		if (moment_ns == UINT64_MAX)
			weigh_reading(course, reading);
		else if (!course->chosen ||
			 time_between(reading->time_ns, moment_ns) <=
				 time_between(course->chosen->time_ns, moment_ns))
			course->chosen = reading;
		course->previous = reading;
	}
	VEC_EACH(reading, &profile->memory.readings) {
		struct course *course = &courses[reading->process];
		if (reading->time_ns < course->first->time_ns / 2 + course->chosen->time_ns / 2)
			course->halfway = reading;
	}
}

static enum memory_part largest_part(const struct memory_reading *reading)
{
	enum memory_part largest = MEMORY_LIVE;
	for (enum memory_part part = 0; part < MEMORY_PART_COUNT; part++)
		if (part != MEMORY_CAIRN && reading->parts[part] > reading->parts[largest])
			largest = part;
	return largest;
}

// A process that is killed while it grows fast is larger than its last reading. The kernel knows by
// how much at most, and the heap that was growing must have had room for it.
static void carry_on_to_kill(struct memory_reading *reading, const struct course *course,
			     enum memory_part part)
{
	const struct memory_kill *kill = course->kill;
	uint64_t size = reading->parts[part];
	uint64_t earlier = course->before_last ? course->before_last->parts[part] : 0;
	uint64_t left = part == MEMORY_LIVE ? course->malloc_left : course->mmap_left;
	if ((part != MEMORY_LIVE && part != MEMORY_MAPPINGS) || size <= earlier + size / 64 ||
	    left <= size || kill->most_resident <= reading->resident ||
	    time_between(kill->time_ns, reading->time_ns) > NS_PER_S)
		return;
	uint64_t growth = MIN(left - size, kill->most_resident - reading->resident);
	reading->parts[part] += growth;
	reading->resident += growth;
	reading->time_ns = kill->time_ns;
	reading->estimated = true;
}

// With no earlier reading, it has all grown within a moment.
static bool kept_growing(const struct course *course, enum memory_part part)
{
	uint64_t now = course->chosen->parts[part];
	uint64_t earlier = course->halfway ? course->halfway->parts[part] : 0;
	uint64_t left = part == MEMORY_LIVE ? course->malloc_left : course->mmap_left;
	return now > earlier + earlier / 10 && left >= now / 10 * 9;
}

static enum memory_cause find_cause(const struct course *course,
				    const struct memory_reading *reading, enum memory_part part)
{
	static const enum memory_cause plain_causes[MEMORY_PART_COUNT] = {
		[MEMORY_LIVE] = CAUSE_LIVE,	  [MEMORY_HELD] = CAUSE_FRAGMENTATION,
		[MEMORY_EARLIER] = CAUSE_EARLIER, [MEMORY_UNTOLD] = CAUSE_EARLIER,
		[MEMORY_MAPPINGS] = CAUSE_MMAP,	  [MEMORY_STACKS] = CAUSE_STACKS,
		[MEMORY_GLOBALS] = CAUSE_GLOBALS, [MEMORY_FILES] = CAUSE_FILES,
		[MEMORY_SHARED] = CAUSE_SHARED,	  [MEMORY_REMAINDER] = CAUSE_UNKNOWN,
	};
	uint64_t size = reading->parts[part];
	uint64_t own = reading->resident - reading->parts[MEMORY_CAIRN];
	if (own < SMALL_PROCESS || size < own / 3)
		return CAUSE_NONE;
	bool can_be_pool = part == MEMORY_LIVE || part == MEMORY_MAPPINGS || part == MEMORY_GLOBALS;
	if (can_be_pool && course->pool && course->most_named >= size / 2)
		return CAUSE_POOL;
	if (part == MEMORY_HELD && reading->from_startup && course->malloc_freed < size / 2)
		return kept_growing(course, MEMORY_LIVE) ? CAUSE_LEAK : CAUSE_OVERHEAD;
	if (part == MEMORY_LIVE && kept_growing(course, part))
		return CAUSE_LEAK;
	if (part == MEMORY_MAPPINGS && kept_growing(course, part))
		return CAUSE_MMAP_LEAK;
	return plain_causes[part];
}

static void explain_pool(struct memory_account *account, const struct course *course, uint64_t size)
{
	uint64_t live = account->reading.named_heaps_live;
	bool is_idle = live < size / 2;
	account->verdict =
		is_idle ? xasprintf(
				  "the program's pool \"%s\" keeps memory that it was given back; "
				  "only %s is in use",
				  course->pool->name, format_size(live).text)
			: xasprintf("the program's pool \"%s\", with %s of live blocks",
				    course->pool->name, format_size(live).text);
	CLEANUP(buf_deinit) struct buf name = { 0 };
	text_append_shell_word(&name, course->pool->name);
	account->advice = xasprintf("--heaps %s -m %s", buf_text(&name), is_idle ? "peak" : "live");
}

static void explain(struct memory_account *account, const struct course *course, uint64_t size)
{
	// The size goes between the two texts.
	static const struct {
		const char *before, *after, *advice;
	} texts[CAUSE_COUNT] = {
		[CAUSE_LEAK] = { "a malloc leak, unless it is all needed: blocks that were never "
				 "freed grew to ",
				 "", "-m live" },
		[CAUSE_MMAP_LEAK] = { "an mmap leak, unless it is all needed: mappings that were "
				      "never unmapped grew to ",
				      " resident", "--heaps mmap -m live" },
		[CAUSE_LIVE] = { "", " of malloc blocks that the program had not freed",
				 "-m peak" },
		[CAUSE_OVERHEAD] = { "allocator overhead: ",
				     " of headers and padding around small live blocks",
				     "-m live-count" },
		[CAUSE_FRAGMENTATION] = { "fragmentation, not a leak: the allocator holds ",
					  " that the program has freed", "-m peak" },
		[CAUSE_MMAP] = { "the program's own mmap calls, with ", " resident",
				 "--heaps mmap -m peak" },
		[CAUSE_STACKS] = { "thread stacks, with ", " touched", NULL },
		[CAUSE_GLOBALS] = { "", " of global variables and written pages of files", NULL },
		[CAUSE_FILES] = { "", " of code and mapped files, which the kernel can reclaim",
				  NULL },
		[CAUSE_SHARED] = { "", " of shared memory", NULL },
		[CAUSE_EARLIER] = { "",
				    " of malloc memory whose blocks were not seen: they are "
				    "inherited, older than the recording, or not intercepted",
				    NULL },
		[CAUSE_UNKNOWN] = { "unknown: ",
				    " was mapped before the recording or by direct system calls",
				    NULL },
	};
	enum memory_cause cause = account->cause;
	// The leak may be of blocks so small that their headers outweigh them.
	const uint64_t *parts = account->reading.parts;
	if (cause == CAUSE_LEAK && parts[MEMORY_HELD] > parts[MEMORY_LIVE])
		size += parts[MEMORY_LIVE];
	if (cause == CAUSE_POOL) {
		explain_pool(account, course, size);
	} else if (cause != CAUSE_NONE) {
		account->verdict = xasprintf("%s%s%s", texts[cause].before, format_size(size).text,
					     texts[cause].after);
		account->advice = texts[cause].advice ? xstrdup(texts[cause].advice) : NULL;
	}
}

static int compare_accounts(const void *a, const void *b)
{
	const struct memory_account *x = a, *y = b;
	int order = COMPARE(y->kill && y->kill->out_of_memory, x->kill && x->kill->out_of_memory);
	if (!order)
		order = COMPARE(y->reading.resident, x->reading.resident);
	return order ? order : COMPARE(x->reading.process, y->reading.process);
}

void memory_accounts_init(memory_accounts *accounts, const struct profile *profile,
			  const struct query *query)
{
	*accounts = (memory_accounts){ 0 };
	if (!profile->memory.readings.count)
		return;
	struct query_filter filter = { 0 };
	struct error *err = query ? query_filter_init(&filter, profile, query) : NULL;
	if (err) {
		error_destroy(err); // The query's own run reports it.
		return;
	}
	CLEANUP(drop_free)
	struct course *courses = xcalloc(profile->processes.count, sizeof(*courses));
	survey_heaps(profile, courses);
	survey_readings(profile, courses);
	uint64_t moment_ns = chosen_moment(profile, query);
	choose_readings(profile, moment_ns, courses);
	for (size_t i = 0; i < profile->processes.count; i++) {
		const struct course *course = &courses[i];
		if (!course->chosen || (query && !filter.process[i]))
			continue;
		enum memory_part part = largest_part(course->chosen);
		struct memory_account account = { .reading = *course->chosen,
						  .kill = course->kill };
		if (course->kill && moment_ns == UINT64_MAX)
			carry_on_to_kill(&account.reading, course, part);
		account.cause = find_cause(course, &account.reading, part);
		explain(&account, course, account.reading.parts[part]);
		VEC_PUSH(accounts, account);
	}
	if (query)
		query_filter_deinit(&filter);
	VEC_SORT(accounts, compare_accounts);
}

void memory_accounts_deinit(memory_accounts *accounts)
{
	VEC_EACH(account, accounts) {
		free(account->verdict);
		free(account->advice);
	}
	VEC_FREE(accounts);
}
