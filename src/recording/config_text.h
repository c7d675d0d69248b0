// Parses a TraceConfig in protobuf's text format, which protobuf-c cannot read, and remembers where
// each field stood so that later errors can point at it.
#pragma once

#include "base/vec.h"
#include "config.pb-c.h"
#include "recording/config.h"
#include "recording/config_lexer.h"

#define CONFIG_MAX_DEPTH 64

// One field in the text. They are listed in the text's order.
struct config_place {
	const char *name;
	struct text_position at;
	const void *message; // What its braces hold, or NULL.
	size_t end;	     // The index after the last field within those braces.
};

struct config_places {
	const char *file;
	VEC(struct config_place) fields; // The caller frees them, after an error too.
};

// Fills in *trace, which was initialised. The caller releases it, after an error too. Fields that
// cairn does not know are skipped, with a warning unless they configure another data source.
struct error *config_text_parse(const char *text, size_t size, config_warn_fn *warn,
				Config__Trace *trace, struct config_places *places);

// For an error about `message`: puts before it the position of the field that it names first, or
// else of the message, or else just the file's name. Returns err.
struct error *config_text_locate(const struct config_places *places, const void *message,
				 struct error *err);
