#include "trace/clock_reader.h"

#include "trace.pb-c.h"

enum {
	SNAPSHOT_CLOCKS = 1,
	SNAPSHOT_PRIMARY
};
enum {
	READING_CLOCK = 1,
	READING_TIME,
	READING_FIELDS
};

uint64_t clock_reader_add(struct clock_reader *clocks, const struct field *message)
{
	uint64_t times[CLOCK_READER_IDS] = { 0 };
	FIELDS_EACH(field, message) {
		struct field reading[READING_FIELDS];
		if (field.number == SNAPSHOT_PRIMARY)
			clocks->primary = field.value;
		else if (field.number == SNAPSHOT_CLOCKS &&
			 fields_collect(&field, reading, READING_FIELDS) &&
			 reading[READING_CLOCK].value < CLOCK_READER_IDS)
			times[reading[READING_CLOCK].value] = reading[READING_TIME].value;
	}
	uint64_t boottime = times[TRACE__CLOCK_ID__BOOTTIME];
	if (!boottime || boottime >= CLOCK_READER_MAX_NS)
		return 0;
	for (size_t clock = 1; clock < CLOCK_READER_IDS; clock++) {
		if (times[clock]) {
			clocks->to_boottime[clock] = boottime - times[clock];
			clocks->known[clock] = true;
		}
	}
	return boottime;
}
