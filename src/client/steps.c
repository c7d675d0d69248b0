#include "client/steps.h"

// A second way takes what the first has to give up, so that two busy return addresses with the same
// low bits do not send each other back to the rule table.
uint64_t steps_find(const struct session *session, uint64_t pc)
{
	uint64_t step =
		steps_are_cached(session) ? steps_in_way(session->tables, 0, pc) : UINT64_MAX;
	return step < STEP_LIMIT || step == UINT64_MAX ? step
						       : steps_in_way(session->tables, 1, pc);
}

static bool fits_a_step(struct rule rule)
{
	return (rule.kind == RULE_SP || rule.kind == RULE_FP) && rule.cfa_offset > 0 &&
	       rule.cfa_offset <= STEP_MAX_CFA_OFFSET && rule.fp_offset <= 0 &&
	       -rule.fp_offset <= MIN(UINT8_MAX, rule.cfa_offset + RED_ZONE_BYTES);
}

void steps_add(struct session *session, uint64_t pc, struct rule rule, uint64_t flags)
{
	if (!steps_are_cached(session)) {
		session->uncached_steps++;
		return;
	}
	uint64_t step = flags | STEP_END;
	if (fits_a_step(rule))
		step = flags | (uint64_t)rule.cfa_offset |
		       (uint64_t)-rule.fp_offset << STEP_FP_SHIFT |
		       (rule.kind == RULE_FP ? STEP_FROM_FP : 0);
	else if (rule.kind != RULE_END)
		return;
	struct session_tables *tables = session->tables;
	if (flags & STEP_MAY_GO_STALE)
		tables->has_unloadable_steps = true;
	uint64_t slot = pc % STEP_SLOTS;
	uint64_t old = atomic_exchange(&tables->steps[0][slot], step ^ pc << STEP_PC_SHIFT);
	// Only a step that never goes stale can be moved while steps_forget_range() may be running.
	if (old && !((old ^ slot << STEP_PC_SHIFT) & STEP_MAY_GO_STALE))
		atomic_store(&tables->steps[1][slot], old);
}

struct rule rule_of_step(uint64_t step)
{
	if (step & STEP_END)
		return (struct rule){ .kind = RULE_END };
	return (struct rule){ .kind = step & STEP_FROM_FP ? RULE_FP : RULE_SP,
			      .cfa_offset = (uint16_t)step,
			      .fp_offset = (int16_t)(-(int)(uint8_t)(step >> STEP_FP_SHIFT)) };
}

void steps_forget_range(struct session *session, uint64_t start, uint64_t end)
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
