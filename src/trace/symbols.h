// Appends the fields of a ModuleSymbols message, which may come in any order.
#pragma once

#include "base/buf.h"
#include "image/names.h"

void symbols_add_module(struct buf *out, const char *path, const struct build_id *id);

// Takes what image_describe() found.
void symbols_add_address(struct buf *out, uint64_t address, const struct image_frame *frames,
			 size_t count);
