#include "heap/pressure.h"

#include "base/clock.h"

enum {
	// The longest that a program which nobody said may wait is held, for room or for an answer.
	BRIEF_WAIT_US = 250000,
	WIDEST_INTERVAL = 1 << 20,
	HARD_PERIODS_TO_WIDEN = 4,
	CALM_PERIODS_TO_NARROW = 20,
};

void pressure_configure(const struct heap_profile *profile, struct wire_config *wire)
{
	const struct heap_config *config = profile->session->config;
	if (config->pressure == HEAP_PRESSURE_AS_CONFIGURED) {
		wire->options |= config->block_client ? WIRE_BLOCK : 0;
		wire->block_timeout_us = config->block_client_timeout_us;
		wire->answer_timeout_us = BRIEF_WAIT_US;
		if (config->block_client && !config->block_client_timeout_us)
			wire->answer_timeout_us = 0;
		wire->adaptive_free_bytes = config->adaptive_sampling_shmem_threshold;
		wire->adaptive_max_interval = config->adaptive_sampling_max_sampling_interval_bytes;
		return;
	}
	wire->options |= WIRE_BLOCK;
	if (profile->in_started_tree)
		return;
	wire->block_timeout_us = wire->answer_timeout_us = BRIEF_WAIT_US;
	wire->adaptive_free_bytes = profile->ring.size / 4;
	wire->adaptive_max_interval = WIDEST_INTERVAL;
}

static void scale_intervals(struct heap_profile *profile, bool widen)
{
	for (size_t id = 0; id < WIRE_MAX_HEAPS; id++) {
		const struct heap *heap = profile->heap_by_id[id];
		if (!heap || id == WIRE_HEAP_MMAP)
			continue;
		_Atomic uint64_t *shared = &profile->ring.control->intervals[id];
		uint64_t interval = atomic_load(shared);
		interval = MIN(interval, WIDEST_INTERVAL);
		interval = widen ? MIN(2 * interval, WIDEST_INTERVAL) : interval / 2;
		atomic_store(shared, MAX(interval, heap->first_interval));
	}
}

void pressure_adjust(struct heap_profile *profile, uint64_t now_ns)
{
	const struct heap_config *config = profile->session->config;
	if (config->pressure != HEAP_PRESSURE_AUTOMATIC ||
	    (profile->in_started_tree && !config->widen_interval))
		return;
	struct pressure *pressure = &profile->pressure;
	uint64_t blocked_us = atomic_load(&profile->ring.control->blocked_us);
	bool hard =
		blocked_us - pressure->blocked_us > (now_ns - pressure->since_ns) / NS_PER_US / 10;
	bool calm = pressure->largest_backlog < profile->ring.size / 8;
	*pressure = (struct pressure){ .blocked_us = blocked_us,
				       .since_ns = now_ns,
				       .hard_periods = hard ? pressure->hard_periods + 1 : 0,
				       .calm_periods = calm ? pressure->calm_periods + 1 : 0 };
	if (pressure->hard_periods >= HARD_PERIODS_TO_WIDEN)
		scale_intervals(profile, true);
	else if (pressure->calm_periods >= CALM_PERIODS_TO_NARROW)
		scale_intervals(profile, false);
}

static struct error *explain_overrun(const struct heap_profile *profile, uint32_t error)
{
	if (error == CLIENT_NO_MEMORY)
		return error_create("cairn's library in it could get no memory");
	if (error == CLIENT_CONFINED)
		return error_hint(error_create("its seccomp filter forbids the futex calls that "
					       "cairn's library needs"),
				  "allow futex and mmap in the filter while you profile");
	if (error == CLIENT_ENGINE_SILENT)
		return error_create(
			"cairn was stopped or starved for too long, so it went on alone");
	struct error *problem = error_create("it allocated faster than cairn could follow "
					     "(buffer_overran)");
	if (profile->session->config->pressure == HEAP_PRESSURE_AUTOMATIC)
		return error_hint(problem, "choose a larger interval with -i");
	return error_hint(problem, error == CLIENT_TIMED_OUT
					   ? "raise block_client_timeout_us or shmem_size_bytes"
					   : "set block_client, or raise shmem_size_bytes");
}

void pressure_check_client(struct heap_profile *profile)
{
	uint32_t error = atomic_load(&profile->ring.control->error);
	if (error == CLIENT_OK || profile->forced_end)
		return;
	if (error >= CLIENT_ERRORS) {
		heap_profile_force_corrupted(profile);
		return;
	}
	profile->timed_out = error == CLIENT_TIMED_OUT || error == CLIENT_ENGINE_SILENT;
	heap_profile_force_end(profile, HEAP_END_OVERRAN, explain_overrun(profile, error));
}
