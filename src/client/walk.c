// Nearly every frame is left by a cached step, in step_quickly(), for two dependent loads. The rest
// go through step_slowly(), which gives the same frames and the same key.
#include "client/walk.h"

#include <string.h>

#include "client/readable.h"
#include "client/steps.h"
#include "wire/rule_table.h"

enum {
	MAX_GUESSED_FRAME = 1 << 20
};

struct cursor {
	uint64_t pc; // A return address; one past the instruction if `exact`.
	uint64_t sp, fp;
	uint64_t fp_at; // For a trail: where fp was read, or 0 while it is the start's.
	uint64_t key;
	struct readable readable;
	uint64_t checked_start, checked_bytes; // The unloadable module that was last identified.
	uint64_t missing;
	uint32_t frames_left;
	uint32_t end;
	bool exact, keep_own, has_guessed;
	struct session *session;
	struct ring_claim *claim;
};

static uint64_t peek(uint64_t address)
{
	uint64_t word;
	memcpy(&word, (const void *)address, sizeof(word));
	return word;
}

static bool read_stack(struct cursor *cursor, uint64_t address, uint64_t *word_ret)
{
	if (address % sizeof(uint64_t) || !readable_reach(&cursor->readable, address))
		return false;
	*word_ret = peek(address);
	return true;
}

// The same addresses in another module are another stack.
static bool enter_module(struct cursor *cursor, const struct module *module)
{
	if (!module->unloadable || module->start == cursor->checked_start)
		return false;
	cursor->checked_start = module->start;
	cursor->checked_bytes = module->end - module->start;
	cursor->key = walk_mix(cursor->key, module->key);
	return true;
}

// RULE_UNKNOWN if there is no code there.
static struct rule guess_rule(const struct cursor *cursor)
{
	uint64_t code_at = cursor->pc - cursor->exact;
	uint8_t code[RULE_GUESS_BYTES] = { 0 };
	if (!readable_probe(cursor->pc - 1))
		return (struct rule){ .kind = RULE_UNKNOWN };
	if (readable_probe(code_at + sizeof(code) - 1))
		memcpy(code, (const void *)code_at, sizeof(code));
	return rule_guess(code);
}

// Sets `*guessed` if the rule is not from call frame information.
static struct rule find_rule(struct cursor *cursor, bool *guessed)
{
	struct session *session = cursor->session;
	uint64_t pc = cursor->pc, step = steps_find(session, pc);
	if (step < STEP_LIMIT && !(step & STEP_MAY_GO_STALE))
		return rule_of_step(step);

	struct module module = { 0 };
	bool in_module = modules_find(session, pc - 1, &module);
	enter_module(cursor, &module);
	// Again, since finding the module may have shown the step to be stale.
	step = steps_find(session, pc);
	if (step < STEP_LIMIT && !(step & STEP_UNLOADABLE) == !module.unloadable) {
		*guessed = step & STEP_GUESS;
		return rule_of_step(step);
	}

	struct rule rule = { .kind = in_module ? RULE_ENGINE : RULE_NO_INFO };
	if (module.key)
		rule = rule_table_find(session->rules, session->rule_bytes, module.key,
				       pc - 1 - module.bias);
	if (rule.kind == RULE_UNKNOWN)
		cursor->missing = pc - 1;
	if ((*guessed = rule.kind == RULE_NO_INFO))
		rule = guess_rule(cursor);
	if (!*guessed || !cursor->exact)
		steps_add(session, pc, rule,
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
	cursor->frames_left--;
	if (cursor->claim)
		ring_put(cursor->claim, frame);
}

// Takes any kind of step. Returns false at the stack's end.
static __attribute__((noinline)) bool step_slowly(struct cursor *cursor)
{
	if (!cursor->frames_left)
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
	if (guessed && !cursor->has_guessed) {
		cursor->has_guessed = true;
		readable_renew(&cursor->readable, cursor->sp,
			       this_thread.tid == (uint32_t)cursor->session->pid);
	}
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

// Whether step_quickly() may run: all from the red zone up to the range's end is readable.
static inline bool can_step_quickly(struct cursor *cursor)
{
	return !cursor->exact && steps_are_cached(cursor->session) &&
	       readable_reach(&cursor->readable, cursor->sp - RED_ZONE_BYTES) &&
	       cursor->sp < cursor->readable.high;
}

enum halt {
	AT_END,
	AT_UNCHECKED_MODULE,
	AT_SLOW_STEP,
};

static inline void note_fp(struct trail_writer *trail, uint64_t fp_at, uint64_t fp)
{
	if (fp_at)
		trail_note_word(trail, fp_at, fp);
	else
		trail_note(trail, MARK_START_FP, fp);
}

// Takes cached steps for as long as there are any.
static inline __attribute__((always_inline)) enum halt
step_quickly(struct cursor *cursor, bool write, struct trail_writer *trail)
{
	const struct session_tables *tables = cursor->session->tables;
	uint64_t pc = cursor->pc, sp = cursor->sp, fp = cursor->fp, key = cursor->key;
	uint64_t last_word = cursor->readable.high - sizeof(uint64_t);
	uint64_t fp_at = cursor->fp_at;
	uint32_t left = cursor->frames_left;
	enum halt halt = AT_SLOW_STEP;
	for (; left; left--) {
		uint64_t entry = steps_entry(tables, 0, pc), step = entry ^ pc << STEP_PC_SHIFT;
		uint64_t base = sp, offset = (uint16_t)entry;
		// Branches, so that the next load need not wait for the flags.
		if (UNLIKELY(step >= STEP_FROM_FP)) {
			if (step >= STEP_LIMIT && entry)
				step = steps_in_way(tables, 1, pc);
			if (step >= STEP_END) {
				halt = step == STEP_END ? AT_END : AT_SLOW_STEP;
				break;
			}
			if ((step & STEP_UNLOADABLE) &&
			    pc - 1 - cursor->checked_start >= cursor->checked_bytes) {
				halt = AT_UNCHECKED_MODULE;
				break;
			}
			if (trail && (step & STEP_FROM_FP))
				note_fp(trail, fp_at, fp);
			base = step & STEP_FROM_FP ? fp : sp;
			offset = (uint16_t)step;
		}
		uint64_t cfa = base + offset;
		if (UNLIKELY(cfa <= sp) || UNLIKELY(cfa > last_word))
			break;
		key = walk_mix(key, pc);
		if (write)
			ring_put(cursor->claim, pc);
		pc = peek(cfa + (uint64_t)RETURN_ADDRESS_OFFSET);
		uint64_t fp_depth = (uint8_t)(step >> STEP_FP_SHIFT),
			 saved_fp = peek(cfa - fp_depth);
		// Keeps the load out of a branch, which would be mispredicted all the time.
		__asm__("" : "+r"(saved_fp));
		fp = fp_depth ? saved_fp : fp;
		sp = cfa;
		if (trail) {
			trail_note_word(trail, cfa + (uint64_t)RETURN_ADDRESS_OFFSET, pc);
			fp_at = fp_depth ? cfa - fp_depth : fp_at;
		}
	}
	if (halt == AT_END) {
		key = walk_mix(key, pc);
		left--;
		if (write)
			ring_put(cursor->claim, pc);
	}
	cursor->pc = pc;
	cursor->sp = sp;
	cursor->fp = fp;
	cursor->fp_at = fp_at;
	cursor->key = key;
	cursor->frames_left = left;
	return halt;
}

// Returns false if the frame is no longer in an unloadable module.
static __attribute__((noinline)) bool check_module(struct cursor *cursor, struct module *module)
{
	return modules_find_unloadable(cursor->session, cursor->pc - 1, module) &&
	       enter_module(cursor, module);
}

// Returns the number of frames.
static inline __attribute__((always_inline)) uint32_t
walk(struct cursor *cursor, struct session *session, const struct caller *start, bool interrupted,
     uint32_t max_count, struct ring_claim *claim, struct trail_writer *trail)
{
	cursor->pc = start->pc + interrupted;
	cursor->sp = start->sp;
	cursor->fp = start->fp;
	cursor->fp_at = 0;
	cursor->key = cursor->checked_start = cursor->checked_bytes = cursor->missing = 0;
	cursor->readable = readable_recall();
	cursor->frames_left = max_count;
	cursor->end = STACK_COMPLETE;
	cursor->exact = cursor->keep_own = interrupted;
	cursor->has_guessed = false;
	cursor->session = session;
	cursor->claim = claim;
	for (;;) {
		enum halt halt = LIKELY(can_step_quickly(cursor))
					 ? step_quickly(cursor, claim, trail)
					 : AT_SLOW_STEP;
		if (LIKELY(halt == AT_END))
			break;
		struct module module;
		if (halt == AT_UNCHECKED_MODULE && check_module(cursor, &module)) {
			if (trail)
				trail_note_module(trail, cursor->pc, &module);
			continue;
		}
		if (trail)
			trail->flaws = 1;
		if (!step_slowly(cursor))
			break;
	}
	return max_count - cursor->frames_left;
}

static inline struct walk_result result_of(const struct cursor *cursor, uint32_t frame_count)
{
	uint64_t key = cursor->key + cursor->end;
	return (struct walk_result){ key ? key : 1, frame_count, cursor->end };
}

struct walk_result walk_measure(struct session *session, const struct caller *start,
				bool interrupted)
{
	struct cursor cursor;
	return result_of(&cursor, walk(&cursor, session, start, interrupted, session->max_frames,
				       NULL, NULL));
}

static __attribute__((noinline)) struct walk_result
lay_trail(struct session *session, const struct caller *start, struct trail *trail)
{
	struct trail_writer writer;
	if (!trail_begin(&writer, trail, start))
		return walk_measure(session, start, false);
	struct cursor cursor;
	struct walk_result result = result_of(
		&cursor, walk(&cursor, session, start, false, session->max_frames, NULL, &writer));
	trail_end(&writer, start, cursor.sp, result);
	return result;
}

struct walk_result walk_measure_again(struct session *session, const struct caller *start)
{
	if (UNLIKELY(!steps_are_cached(session)))
		return walk_measure(session, start, false);
	struct walk_result result;
	struct trail *trail = trails_recall(session, start, &result);
	return trail ? lay_trail(session, start, trail) : result;
}

void walk_write(struct session *session, const struct caller *start, bool interrupted,
		uint32_t frame_count, struct ring_claim *claim)
{
	struct cursor cursor;
	walk(&cursor, session, start, interrupted, frame_count, claim, NULL);
	// The two walks differ only if the session has ended, or code was replaced, in between.
	for (; cursor.frames_left; cursor.frames_left--)
		ring_put(claim, 0);
}

uint64_t walk_find_missing(struct session *session, const struct caller *start, bool interrupted)
{
	struct cursor cursor;
	walk(&cursor, session, start, interrupted, session->max_frames, NULL, NULL);
	return cursor.missing;
}
