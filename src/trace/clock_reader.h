// Converts the clocks of a trace to BOOTTIME by the latest snapshot. A zeroed one has seen none,
// and leaves times as they are.
#pragma once

#include "trace/fields.h"

#define CLOCK_READER_IDS 7
#define CLOCK_READER_MAX_NS (UINT64_C(1) << 62)

struct clock_reader {
	uint64_t to_boottime[CLOCK_READER_IDS]; // By Trace__ClockId; added modulo 2^64.
	bool known[CLOCK_READER_IDS];
	uint32_t primary; // The clock of packets that name none; 0 for BOOTTIME.
};

// Takes a ClockSnapshot and returns its BOOTTIME, or 0 if it has none.
uint64_t clock_reader_add(struct clock_reader *clocks, const struct field *message);

// Clock 0 is the primary one. The result is 0 if it is out of range.
static inline uint64_t clock_reader_convert(const struct clock_reader *clocks, uint64_t clock,
					    uint64_t time)
{
	if (!clock)
		clock = clocks->primary;
	time += clock < CLOCK_READER_IDS ? clocks->to_boottime[clock] : 0;
	return time < CLOCK_READER_MAX_NS ? time : 0;
}
