// Turns an image's call frame information into the rules that clients walk by. Private to
// src/unwind.
#pragma once

#include "base/vec.h"
#include "image/image.h"
#include "wire/rule_table.h"

typedef VEC(struct rule_row) rule_rows;

// Appends the rows of the chunk that starts at this ELF virtual address. Wherever a client's step
// could differ from the unwinder's, the rule is RULE_ENGINE.
void rule_rows_compute(rule_rows *rows, struct image *image, uint64_t chunk);
