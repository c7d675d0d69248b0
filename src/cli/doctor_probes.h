// Capabilities that `cairn doctor` tries with processes of its own. Each returns NULL if it works,
// and otherwise the cause with its remedies.
#pragma once

#include "base/error.h"

// Records a short program in exact mode and reads the result back.
struct error *doctor_try_preload(void);

// Traces a process that is not the tracer's descendant, as attaching must.
struct error *doctor_try_ptrace(void);

struct error *doctor_try_run_directory(void);
struct error *doctor_try_traced(void);
