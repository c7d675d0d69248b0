// A trail's words are stored with release and loaded with acquire: whoever sees a newer word also
// sees that the version has moved.
#include "client/trails.h"

#include <string.h>

#include "arch/rule.h"
#include "client/walk.h"

enum {
	MAX_TRIES = 2 // Two stacks often take turns at one place. More tries cost what they save.
};

#define LOAD(field) atomic_load_explicit(&(field), memory_order_acquire)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static uint64_t origin_of(const struct caller *start)
{
	return start->sp - RED_ZONE_BYTES - MARK_STACK * sizeof(uint64_t);
}

static uint64_t sum_of(const struct module *module)
{
	return walk_mix(module->key, module->start);
}

static bool is_same_module(struct session *session, uint64_t pc, uint64_t sum)
{
	struct module module;
	return modules_find_unloadable(session, pc - 1, &module) && sum_of(&module) == sum;
}

// Sets `*turn_ret` to the word at which the stack leaves the trail, if that is what is wrong.
static inline bool follow(struct session *session, const struct trail *trail,
			  const struct caller *start, struct walk_result *result_ret,
			  uint64_t *turn_ret)
{
	uint32_t version = LOAD(trail->version);
	struct readable readable = readable_recall();
	if (version % 2 || LOAD(trail->pc) != start->pc || LOAD(trail->sp) != start->sp ||
	    !readable_covers(&readable, start->sp - RED_ZONE_BYTES) ||
	    !readable_covers(&readable, LOAD(trail->last_sp)))
		return false;
	*result_ret =
		(struct walk_result){ LOAD(trail->key), LOAD(trail->frame_count), STACK_COMPLETE };
	uint64_t origin = origin_of(start);
	const _Atomic uint64_t *next = trail->marks, *end = next + LOAD(trail->mark_count);
	while (next < end) {
		uint64_t mark = LOAD(*next++);
		// Each time, since a mark of another trail could lead anywhere.
		if (UNLIKELY(LOAD(trail->version) != version))
			return false;
		uint64_t kind = mark >> ADDRESS_BITS, value = mark % (UINT64_C(1) << ADDRESS_BITS);
		if (LIKELY(kind >= MARK_STACK)) {
			uint64_t word;
			memcpy(&word, (const uint64_t *)origin + kind, sizeof(word));
			if (UNLIKELY(word != value)) {
				*turn_ret = word;
				return false;
			}
		} else if (kind == MARK_START_FP ? start->fp != value
						 : !is_same_module(session, value, LOAD(*next++))) {
			return false;
		}
	}
	return LOAD(trail->version) == version;
}

struct trail *trails_recall(struct session *session, const struct caller *start,
			    struct walk_result *result_ret)
{
	uint64_t place = walk_mix(start->pc << 16, start->sp);
	for (int tries = 1;; tries++) {
		struct trail *trail = &session->tables->trails[(place >> 40) % TRAIL_COUNT];
		uint64_t turn = 0;
		if (follow(session, trail, start, result_ret, &turn))
			return NULL;
		if (!turn || tries == MAX_TRIES)
			return trail;
		place = walk_mix(place, turn);
	}
}

bool trail_begin(struct trail_writer *writer, struct trail *trail, const struct caller *start)
{
	uint32_t version = LOAD(trail->version);
	*writer = (struct trail_writer){ trail, origin_of(start), .version = version + 1 };
	return version % 2 == 0 &&
	       atomic_compare_exchange_strong(&trail->version, &version, version + 1);
}

void trail_note_module(struct trail_writer *writer, uint64_t pc, const struct module *module)
{
	trail_note(writer, MARK_MODULE, pc);
	trail_put(writer, sum_of(module));
}

void trail_end(struct trail_writer *writer, const struct caller *start, uint64_t last_sp,
	       struct walk_result result)
{
	struct trail *trail = writer->trail;
	// The session has ended, and its memory was wiped.
	if (LOAD(trail->version) != writer->version)
		return;
	bool is_whole = !writer->flaws && writer->mark_count <= TRAIL_MARKS;
	STORE(trail->pc, is_whole ? start->pc : 0);
	STORE(trail->sp, start->sp);
	STORE(trail->last_sp, last_sp);
	STORE(trail->key, result.key);
	STORE(trail->mark_count, (uint16_t)MIN(writer->mark_count, TRAIL_MARKS));
	STORE(trail->frame_count, (uint16_t)result.frame_count);
	STORE(trail->version, writer->version + 1);
}
