// Integers only: floating point would raise the program's inexact flag, or its trap.
#include "client/sampler.h"

typedef unsigned __int128 uint128;

// Numbers with 32 bits after the point.
#define ONE (UINT64_C(1) << 32)
#define LN_2 UINT64_C(2977044472)

// A counter, scrambled by folding a wide product.
static uint64_t next_random(uint64_t *state)
{
	*state += UINT64_C(0x9e3779b97f4a7c15);
	uint128 product = (uint128)*state * (*state ^ UINT64_C(0xd6e8feb86659fd93));
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// -ln(1 - y) for y below 1/2, as 2 atanh(y / (2 - y)). The relative error is under 2 in a million
// even for tiny y, on which the chance of a small block depends.
static uint64_t minus_log_of_rest(uint64_t y)
{
	uint64_t z = (y << 32) / (2 * ONE - y), square = z * z >> 32;
	uint64_t series = ONE / 9;
	series = ONE / 7 + (series * square >> 32);
	series = ONE / 5 + (series * square >> 32);
	series = ONE / 3 + (series * square >> 32);
	series = ONE + (series * square >> 32);
	return z * series >> 31;
}

// A uniform number in (0, 1] is 2^-halvings * (1 - y), with geometric halvings and uniform y.
int64_t sampler_draw_gap(uint64_t *random, uint64_t interval)
{
	uint64_t bits = next_random(random);
	uint64_t halvings = (uint64_t)__builtin_ctzll(bits | ONE);
	uint64_t gap = halvings * LN_2 + minus_log_of_rest(bits >> 33);
	return (int64_t)((uint128)gap * MIN(interval, SAMPLER_MAX_INTERVAL) >> 32);
}
