// Looks up what the kernel publishes about events: PMUs in sysfs, and tracepoints in tracefs.
#pragma once

#include "cpu/event.h"

struct error *pmu_type(const char *pmu, uint32_t *ret);

// Adds terms such as "event=0x3c,inv", or the name of one of the PMU's events, to the config.
struct error *pmu_apply_terms(const char *pmu, const char *terms, uint64_t config[3]);

// Puts the value into the bits that a format such as "config:0-7,32-35" names. Returns false if the
// format is not understood or the value does not fit.
bool pmu_apply_format(const char *format, uint64_t value, uint64_t config[3]);

// Whether the processor's own counters are there.
bool pmu_has_hardware(void);

// The name is "group:name" or "group/name".
struct error *tracepoint_id(const char *name, uint64_t *ret);
