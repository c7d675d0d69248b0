#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fenv.h>
#include <math.h>

#include "client/sampler.h"

enum {
	DRAWS = 2000000
};

static void test_block_is_picked_with_the_chance_that_the_engine_assumes(void **state)
{
	(void)state;
	static const struct {
		uint64_t interval, size;
	} cases[] = {
		{ 2, 1 },	 { 4096, 1 },
		{ 4096, 16 },	 { 4096, 143 },
		{ 4096, 3000 },	 { 4096, 4095 },
		{ 4096, 30000 }, { 512 * KIB, 64 },
		{ GIB, MIB },	 { SAMPLER_MAX_INTERVAL, 100 * GIB },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t random = i, picked = 0;
		for (int draw = 0; draw < DRAWS; draw++)
			picked += sampler_draw_gap(&random, cases[i].interval) <
				  (int64_t)cases[i].size;
		double chance = -expm1(-(double)cases[i].size / (double)cases[i].interval);
		double sigmas =
			((double)picked - DRAWS * chance) / sqrt(DRAWS * chance * (1 - chance));
		if (fabs(sigmas) > 6)
			fail_msg("case %zu is off by %.1f sigma", i, sigmas);
	}
}

// Short-lived threads make a single draw each, from seeds that differ in a few bits.
static void test_first_draws_of_neighbouring_seeds_have_the_right_mean(void **state)
{
	(void)state;
	for (int shift = 0; shift <= 40; shift += 20) {
		double sum = 0;
		for (uint64_t seed = 0; seed < DRAWS; seed++)
			sum += (double)sampler_draw_gap(&(uint64_t){ seed << shift }, MIB);
		assert_true(fabs(sum / DRAWS / MIB - 1) < 6 / sqrt(DRAWS));
	}
}

static void test_drawing_leaves_floating_point_flags_alone(void **state)
{
	(void)state;
	uint64_t random = 1;
	feclearexcept(FE_ALL_EXCEPT);
	for (int draw = 0; draw < 100; draw++)
		assert_true(sampler_draw_gap(&random, 4099) >= 0);
	assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
}

static void test_fast_path_boundaries(void **state)
{
	(void)state;
	static const struct {
		const char *name;
		uint64_t threshold;
		int64_t countdown;
		size_t size;
		bool skipped;
	} cases[] = {
		{ "ends just before the picked byte", 4096, 100, 100, true },
		{ "holds the picked byte", 4096, 100, 101, false },
		{ "one byte under the interval", 4096, 9000, 4095, true },
		{ "as large as the interval", 4096, 9000, 4096, false },
		{ "absurd size", 4096, 9000, SIZE_MAX, false },
		{ "empty block", 4096, 0, 0, true },
		{ "empty block in exact mode", 0, 0, 0, false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		this_process.threshold = cases[i].threshold;
		this_thread.countdown = cases[i].countdown;
		if (sampler_skips(cases[i].size) != cases[i].skipped)
			fail_msg("%s", cases[i].name);
		if (!cases[i].skipped && sampler_skips(cases[i].size))
			fail_msg("%s: skipped when tested again", cases[i].name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_block_is_picked_with_the_chance_that_the_engine_assumes),
		cmocka_unit_test(test_first_draws_of_neighbouring_seeds_have_the_right_mean),
		cmocka_unit_test(test_drawing_leaves_floating_point_flags_alone),
		cmocka_unit_test(test_fast_path_boundaries),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
