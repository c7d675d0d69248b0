// One perf ring for each CPU that is sampled, shared by all events on that CPU.
//
// Each ring belongs to a dummy event on the calling thread, so it outlives the sampled tasks.
#pragma once

#include "base/vec.h"
#include "cpu/config.h"
#include "cpu/ring.h"

#include <time.h>

typedef VEC(uint32_t) cpu_list;
typedef VEC(struct perf_ring) perf_rings;

#define CPU_MAX_CPUS 8192

// Appends the CPUs of a list such as "0-3,8". Returns false if it is malformed.
bool cpu_list_parse(const char *text, cpu_list *cpus);

// Makes a ring for each online CPU that the config asks for, of the size that it asks for or the
// largest that may be locked. Fails if there is no such CPU.
struct error *perf_rings_open(const struct cpu_config *config, clockid_t clock, perf_rings *rings);
void perf_rings_close(perf_rings *rings);

// Adds the remedies for a shortage of locked memory, and returns err.
struct error *perf_rings_hint(struct error *err);
