// From Perfetto's messages to the sources' own configs. Errors and warnings start with the name of
// the field that they are about.
#pragma once

#include "config.pb-c.h"
#include "recording/config.h"

struct config_places;

// What is being converted, for the sake of warnings.
struct config_origin {
	const struct config_places *places; // NULL for a config that traced sent.
	const Config__DataSource *source;
	config_warn_fn *warn;
};

void config_origin_warn(const struct config_origin *origin, struct error *warning);

// Whether the name is that of one of cairn's data sources.
bool config_kind_from_name(const char *name, enum config_kind *ret);

struct error *config_convert_source(const struct config_origin *origin, struct config_source *ret);

// These leave in *ret what has to be released, after an error too.
struct error *config_convert_heap(const struct config_origin *origin, struct config_source *ret);
struct error *config_convert_cpu(const struct config_origin *origin, struct config_source *ret);
