// The rule table is too slow to search for every frame, so each session caches "steps": rules
// packed into a word with the return address that they are for. A hit costs two dependent loads a
// frame.
//
// The walk never faults, whatever the rules or the stack hold: it reads only pages that it has
// probed, and each thread remembers its range of those.
#include "client/walk.h"

#include <errno.h>
#include <string.h>

#include "arch/rule.h"
#include "wire/futex.h"
#include "wire/rule_table.h"

// A cache entry is `step ^ pc << STEP_PC_SHIFT`, in the slot that the low bits of pc choose.
// Undoing that with any other pc leaves bits above STEP_LIMIT set.
enum {
	STEP_SLOTS = 1 << STEP_CACHE_BITS,
	STEP_PC_SHIFT = 64 - ADDRESS_BITS,
	STEP_MAX_CFA_OFFSET = 0xffff,
	STEP_FP_SHIFT = 16, // Eight bits: how far below the CFA the caller's fp is, or 0.
	STEP_FROM_FP = 1 << 24,
	// The fast loop takes a second look at steps with any of these.
	STEP_UNLOADABLE = 1 << 25,
	STEP_END = 1 << 26,
	STEP_OWN = 1 << 27,
	STEP_GUESS = 1 << 28,
	STEP_LIMIT = 1 << 29,
};

enum {
	MAX_PROBED_GAP =
		1 << 20, // A range is extended over this much; further off, it is replaced.
	MAX_GUESSED_FRAME = 1 << 20,
	PAGE_COUNT_BITS = 28,
};

struct cursor {
	uint64_t pc; // A return address; one past the instruction if `exact`.
	uint64_t sp, fp;
	uint64_t key;
	uint64_t low, high;		       // Readable, in whole pages.
	uint64_t checked_start, checked_bytes; // The unloadable module that was last identified.
	uint64_t missing;
	uint32_t count, max_count;
	uint32_t end;
	bool exact, keep_own;
	struct session *session;
	struct ring_claim *claim;
};

// This futex operation reads the word and, with nobody to wake or move, does nothing else.
static bool probe(uint64_t address)
{
	return RAW_SYSCALL(SYS_futex, address / 4 * 4, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0,
			   address / 4 * 4, 0) != -EFAULT;
}

static bool probe_all(uint64_t low, uint64_t high)
{
	if (high - low > MAX_PROBED_GAP)
		return false;
	while (low < high && probe(low))
		low += PAGE_BYTES;
	return low == high;
}

static __attribute__((noinline)) bool widen_readable(struct cursor *cursor, uint64_t address)
{
	uint64_t page = address / PAGE_BYTES * PAGE_BYTES;
	if (address >> ADDRESS_BITS || !probe(page))
		return false;
	if (page >= cursor->high && probe_all(cursor->high, page)) {
		cursor->high = page + PAGE_BYTES;
	} else if (page < cursor->low && probe_all(page + PAGE_BYTES, cursor->low)) {
		cursor->low = page;
	} else {
		cursor->low = page;
		cursor->high = page + PAGE_BYTES;
	}
	// One word, so that a signal handler cannot see half of it.
	this_thread.readable_pages = cursor->low / PAGE_BYTES << PAGE_COUNT_BITS |
				     (cursor->high - cursor->low) / PAGE_BYTES;
	return true;
}

static bool make_readable(struct cursor *cursor, uint64_t address)
{
	return LIKELY(address - cursor->low < cursor->high - cursor->low) ||
	       widen_readable(cursor, address);
}

static uint64_t peek(uint64_t address)
{
	uint64_t word;
	memcpy(&word, (const void *)address, sizeof(word));
	return word;
}

static bool read_stack(struct cursor *cursor, uint64_t address, uint64_t *word_ret)
{
	if (address % sizeof(uint64_t) || !make_readable(cursor, address))
		return false;
	*word_ret = peek(address);
	return true;
}

static inline bool caches_steps(const struct session *session)
{
	return atomic_load_explicit(&session->uncached_steps, memory_order_relaxed) >=
	       UNCACHED_STEPS;
}

static uint64_t load_step(const struct session *session, int way, uint64_t pc)
{
	uint64_t entry = atomic_load_explicit(&session->tables->steps[way][pc % STEP_SLOTS],
					      memory_order_acquire);
	return entry ? entry ^ pc << STEP_PC_SHIFT : UINT64_MAX;
}

// A second way takes what the first has to give up, so that two busy return addresses with the same
// low bits do not send each other back to the rule table.
static uint64_t find_step(const struct session *session, uint64_t pc)
{
	uint64_t step = caches_steps(session) ? load_step(session, 0, pc) : UINT64_MAX;
	return step < STEP_LIMIT || step == UINT64_MAX ? step : load_step(session, 1, pc);
}

// Release: whoever uses the step claims its sample after the record of the step's module.
static void cache_rule(const struct session *session, uint64_t pc, struct rule rule, uint64_t flags)
{
	struct session_tables *tables = session->tables;
	uint64_t step = flags | STEP_END;
	if (rule.kind != RULE_END) {
		if ((rule.kind != RULE_SP && rule.kind != RULE_FP) || rule.cfa_offset <= 0 ||
		    rule.cfa_offset > STEP_MAX_CFA_OFFSET || rule.fp_offset > 0 ||
		    -rule.fp_offset > MIN(UINT8_MAX, rule.cfa_offset + RED_ZONE_BYTES))
			return;
		step = flags | (uint64_t)rule.cfa_offset |
		       (uint64_t)-rule.fp_offset << STEP_FP_SHIFT |
		       (rule.kind == RULE_FP ? STEP_FROM_FP : 0);
	}
	if (flags & (STEP_UNLOADABLE | STEP_GUESS))
		tables->has_unloadable_steps = true;
	uint64_t old =
		atomic_exchange(&tables->steps[0][pc % STEP_SLOTS], step ^ pc << STEP_PC_SHIFT);
	// Only a step that never goes stale can be moved while walk_forget_range() may be running.
	uint64_t old_flags = old ^ (pc % STEP_SLOTS) << STEP_PC_SHIFT;
	if (old && !(old_flags & (STEP_UNLOADABLE | STEP_GUESS)))
		atomic_store(&tables->steps[1][pc % STEP_SLOTS], old);
}

static struct rule rule_of_step(uint64_t step)
{
	if (step & STEP_END)
		return (struct rule){ .kind = RULE_END };
	return (struct rule){ .kind = step & STEP_FROM_FP ? RULE_FP : RULE_SP,
			      .cfa_offset = (uint16_t)step,
			      .fp_offset = (int16_t)(-(int)(uint8_t)(step >> STEP_FP_SHIFT)) };
}

void walk_forget_range(struct session *session, uint64_t start, uint64_t end)
{
	if (!session->tables->has_unloadable_steps)
		return;
	for (uint64_t slot = 0; slot < STEP_SLOTS; slot++) {
		_Atomic uint64_t *entry = &session->tables->steps[0][slot];
		uint64_t high_bits = atomic_load_explicit(entry, memory_order_relaxed) >>
				     (STEP_PC_SHIFT + STEP_CACHE_BITS);
		uint64_t pc = high_bits << STEP_CACHE_BITS | slot;
		if (pc > start && pc <= end)
			*entry = 0;
	}
}

// RULE_UNKNOWN if there is no code there.
static struct rule guess_rule(const struct cursor *cursor)
{
	uint64_t code_at = cursor->pc - cursor->exact;
	uint8_t code[RULE_GUESS_BYTES] = { 0 };
	if (!probe(cursor->pc - 1))
		return (struct rule){ .kind = RULE_UNKNOWN };
	if (probe(code_at + sizeof(code) - 1))
		memcpy(code, (const void *)code_at, sizeof(code));
	return rule_guess(code);
}

// Sets `*guessed` if the rule is not from call frame information.
static struct rule find_rule(struct cursor *cursor, bool *guessed)
{
	struct session *session = cursor->session;
	uint64_t pc = cursor->pc, step = find_step(session, pc);
	if (step < STEP_LIMIT && !(step & (STEP_UNLOADABLE | STEP_GUESS)))
		return rule_of_step(step);

	struct module module = { 0 };
	bool in_module = modules_find(session, pc - 1, &module);
	if (module.unloadable && module.start != cursor->checked_start) {
		cursor->checked_start = module.start;
		cursor->checked_bytes = module.end - module.start;
		cursor->key = walk_mix(cursor->key, module.key);
	}
	// Again, since finding the module may have shown the step to be stale.
	step = find_step(session, pc);
	if (step < STEP_LIMIT && !(step & STEP_UNLOADABLE) == !module.unloadable) {
		*guessed = step & STEP_GUESS;
		return rule_of_step(step);
	}

	struct rule rule = { .kind = in_module ? RULE_ENGINE : RULE_NO_INFO };
	if (module.key)
		rule = rule_table_find(session->rules, module.key, pc - 1 - module.bias);
	if (rule.kind == RULE_UNKNOWN)
		cursor->missing = pc - 1;
	if ((*guessed = rule.kind == RULE_NO_INFO))
		rule = guess_rule(cursor);
	if (!caches_steps(session))
		session->uncached_steps++;
	else if (!*guessed || !cursor->exact)
		cache_rule(session, pc, rule,
			   (module.unloadable ? STEP_UNLOADABLE : 0) | (*guessed ? STEP_GUESS : 0) |
				   (modules_is_own(pc - 1) ? STEP_OWN : 0));
	return rule;
}

static bool leave_signal_frame(struct cursor *cursor)
{
	uint64_t frame = cursor->sp;
	if (!read_stack(cursor, frame + SIGNAL_FRAME_PC, &cursor->pc) ||
	    !read_stack(cursor, frame + SIGNAL_FRAME_FP, &cursor->fp) ||
	    !read_stack(cursor, frame + SIGNAL_FRAME_SP, &cursor->sp))
		return false;
	cursor->pc++;
	cursor->exact = true;
	return true;
}

// Only call frame information that goes by the frame pointer may lead to another stack.
static bool leave_frame(struct cursor *cursor, struct rule rule, bool guessed)
{
	uint64_t base = rule.kind == RULE_SP ? cursor->sp : cursor->fp;
	uint64_t cfa = base + (uint64_t)(int64_t)rule.cfa_offset;
	uint64_t fp_at = rule.fp_offset ? cfa + (uint64_t)(int64_t)rule.fp_offset : 0;
	if (rule.kind == RULE_FP_INDIRECT) {
		fp_at = base;
		if (!read_stack(cursor, cfa, &cfa))
			return false;
	}
	if (cfa == cursor->sp || (cfa < cursor->sp && (guessed || rule.kind == RULE_SP)) ||
	    (guessed && cfa - cursor->sp > MAX_GUESSED_FRAME))
		return false;
	cursor->sp = cfa;
	cursor->exact = false;
	return (!fp_at || read_stack(cursor, fp_at, &cursor->fp)) &&
	       read_stack(cursor, cfa + (uint64_t)RETURN_ADDRESS_OFFSET, &cursor->pc);
}

static bool stop(struct cursor *cursor, enum stack_end end)
{
	cursor->end = end;
	return false;
}

static void add_frame(struct cursor *cursor)
{
	if (!cursor->keep_own && modules_is_own(cursor->pc - 1))
		return;
	uint64_t frame = cursor->exact ? (cursor->pc - 1) | WIRE_FRAME_EXACT : cursor->pc;
	cursor->key = walk_mix(cursor->key, frame);
	cursor->count++;
	if (cursor->claim)
		ring_put(cursor->claim, frame);
}

// Takes any kind of step. Returns false at the stack's end.
static bool step_slowly(struct cursor *cursor)
{
	if (cursor->count == cursor->max_count)
		return stop(cursor, STACK_TOO_DEEP);
	if (!cursor->pc)
		return stop(cursor, STACK_COMPLETE);
	if (cursor->pc >> ADDRESS_BITS)
		return stop(cursor, STACK_BAD_FRAME);
	bool guessed = false;
	struct rule rule = find_rule(cursor, &guessed);
	if (guessed && rule.kind == RULE_UNKNOWN)
		return stop(cursor, STACK_BAD_FRAME);
	add_frame(cursor);
	switch (rule.kind) {
	case RULE_END:
		return stop(cursor, STACK_COMPLETE);
	case RULE_SIGNAL:
		return leave_signal_frame(cursor) || stop(cursor, STACK_BAD_FRAME);
	case RULE_SP:
	case RULE_FP:
	case RULE_FP_INDIRECT:
		return leave_frame(cursor, rule, guessed) || stop(cursor, STACK_BAD_FRAME);
	default:
		return stop(cursor, STACK_NO_RULE);
	}
}

// Whether step_quickly() may run: all from the red zone up to cursor->high is readable.
static bool can_step_quickly(struct cursor *cursor)
{
	return !cursor->exact && caches_steps(cursor->session) &&
	       make_readable(cursor, cursor->sp - RED_ZONE_BYTES) && cursor->sp < cursor->high;
}

// Takes cached steps for as long as there are any. Returns false at the stack's end.
static inline __attribute__((always_inline)) bool step_quickly(struct cursor *cursor, bool write)
{
	const _Atomic uint64_t *steps = cursor->session->tables->steps[0];
	uint64_t pc = cursor->pc, sp = cursor->sp, fp = cursor->fp, key = cursor->key;
	uint64_t high = cursor->high;
	uint32_t left = cursor->max_count - cursor->count;
	bool goes_on = true;
	for (; left; left--) {
		uint64_t entry =
			atomic_load_explicit(&steps[pc % STEP_SLOTS], memory_order_acquire);
		uint64_t step = entry ^ pc << STEP_PC_SHIFT;
		if (UNLIKELY(step >= STEP_UNLOADABLE)) {
			goes_on = step != STEP_END;
			if (step / STEP_UNLOADABLE != 1 ||
			    pc - 1 - cursor->checked_start >= cursor->checked_bytes)
				break;
		}
		uint64_t cfa = (step & STEP_FROM_FP ? fp : sp) + (uint16_t)entry;
		if (UNLIKELY(cfa <= sp || cfa >= high))
			break;
		key = walk_mix(key, pc);
		if (write)
			ring_put(cursor->claim, pc);
		uint64_t fp_depth = (uint8_t)(step >> STEP_FP_SHIFT),
			 saved_fp = peek(cfa - fp_depth);
		// Keeps the load out of a branch, which would be mispredicted all the time.
		__asm__("" : "+r"(saved_fp));
		fp = fp_depth ? saved_fp : fp;
		pc = peek(cfa + (uint64_t)RETURN_ADDRESS_OFFSET);
		sp = cfa;
	}
	cursor->pc = pc;
	cursor->sp = sp;
	cursor->fp = fp;
	cursor->key = key;
	cursor->count = cursor->max_count - left;
	if (!goes_on)
		add_frame(cursor);
	return goes_on;
}

static inline __attribute__((always_inline)) void walk(struct cursor *cursor,
						       struct session *session,
						       const struct caller *start, bool interrupted,
						       uint32_t max_count, struct ring_claim *claim)
{
	uint64_t pages = this_thread.readable_pages;
	cursor->pc = start->pc + interrupted;
	cursor->sp = start->sp;
	cursor->fp = start->fp;
	cursor->key = cursor->checked_start = cursor->checked_bytes = cursor->missing = 0;
	cursor->low = (pages >> PAGE_COUNT_BITS) * PAGE_BYTES;
	cursor->high = cursor->low + pages % (1 << PAGE_COUNT_BITS) * PAGE_BYTES;
	cursor->count = 0;
	cursor->max_count = max_count;
	cursor->end = STACK_COMPLETE;
	cursor->exact = cursor->keep_own = interrupted;
	cursor->session = session;
	cursor->claim = claim;
	while ((!can_step_quickly(cursor) || step_quickly(cursor, claim)) && step_slowly(cursor))
		continue;
}

struct walk_result walk_measure(struct session *session, const struct caller *start,
				bool interrupted)
{
	struct cursor cursor;
	walk(&cursor, session, start, interrupted, session->max_frames, NULL);
	uint64_t key = cursor.key + cursor.end;
	return (struct walk_result){ key ? key : 1, cursor.count, cursor.end };
}

void walk_write(struct session *session, const struct caller *start, bool interrupted,
		uint32_t frame_count, struct ring_claim *claim)
{
	struct cursor cursor;
	walk(&cursor, session, start, interrupted, frame_count, claim);
	// The two walks differ only if the session has ended, or code was replaced, in between.
	for (; cursor.count < frame_count; cursor.count++)
		ring_put(claim, 0);
}

uint64_t walk_find_missing(struct session *session, const struct caller *start, bool interrupted)
{
	struct cursor cursor;
	walk(&cursor, session, start, interrupted, session->max_frames, NULL);
	return cursor.missing;
}
