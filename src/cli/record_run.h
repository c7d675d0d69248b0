// One run of `cairn record`, from its plan to its exit status.
#pragma once

#include "cli/record_plan.h"

// Prints its own errors.
int record_run(struct record_plan *plan);
