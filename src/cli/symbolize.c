#include "report/symbolize.h"

#include "base/log.h"
#include "base/units.h"
#include "cli/command.h"
#include "image/names.h"
#include "trace/append.h"

enum {
	OPTION_DEBUG_DIR = 1
};

static const struct option_spec options[] = {
	{ OPTION_DEBUG_DIR, 0, "debug-dir", "DIR",
	  "A folder to search for debug files and unstripped programs, or one such file. They are "
	  "matched by build id, whatever their names. May be repeated.",
	  COMPLETE_FOLDERS },
	{ 0 },
};

static struct error *take_option(void *data, int id, const char *value)
{
	(void)data, (void)id;
	return image_add_debug_dir(value);
}

static void tell_gains(const struct symbolization *result)
{
	VEC_EACH(library, &result->libraries)
		if (library->named || library->located)
			log_info("%s: new names: %s; new source lines: %s", library->mapping->path,
				 format_count(library->named).text,
				 format_count(library->located).text);
}

static void tell_gaps(const struct symbolization *result)
{
	bool can_be_found = false;
	VEC_EACH(library, &result->libraries) {
		const struct profile_mapping *mapping = library->mapping;
		if (!library->unnamed)
			continue;
		can_be_found |= mapping->build_id[0] != '\0';
		log_warning("%s: addresses still unnamed: %s (%s%s)", mapping->path,
			    format_count(library->unnamed).text,
			    mapping->build_id[0]
				    ? "build id "
				    : "it has no build id to match; link with -Wl,--build-id",
			    mapping->build_id);
	}
	if (can_be_found)
		log_with_hints("", "no debug file with such a build id names them",
			       "give --debug-dir the unstripped files of the very same build\n"
			       "for a distribution's files, install their -dbgsym packages or set "
			       "DEBUGINFOD_URLS");
}

static struct error *symbolize(const char *path)
{
	CLEANUP(drop_profile) struct profile *profile = NULL;
	struct error *err = trace_check_replaceable(path);
	if (!err)
		err = profile_load(path, &(struct profile_options){ 0 }, &profile);
	if (err)
		return err;
	if (profile->file_problem)
		log_warning("%s is cut or damaged: %s", path, profile->file_problem);
	error_warn(image_use_debuginfod());

	CLEANUP(symbolization_deinit) struct symbolization result = { 0 };
	symbolization_init(&result, profile);
	if (result.packets.size && (err = trace_append(path, &result.packets)))
		return err;
	tell_gains(&result);
	tell_gaps(&result);
	log_info(result.packets.size ? "updated %s" : "found nothing to add; %s is unchanged",
		 path);
	return NULL;
}

static int run_symbolize(const struct command *command, int argc, char **argv)
{
	struct operands files;
	struct error *err = command_parse(command, argc, argv, take_option, NULL, &files);
	if (!err && files.count > 1)
		err = command_usage_error(command, error_create("give one recording at a time"));
	if (!err)
		err = symbolize(files.count ? files.words[0] : "cairn.pftrace");
	return err ? command_fail(command, err) : 0;
}

COMMAND(symbolize) = {
	.name = "symbolize",
	.rank = 4,
	.summary = "add names, in place, to a recording of stripped programs",
	.usage = "[FILE] [--debug-dir DIR]...",
	.description =
		"Adds function names, files, lines and inlined frames to a recording "
		"(cairn.pftrace "
		"by default), on any machine. It looks in each --debug-dir, in /usr/lib/debug, at "
		"the recorded paths and, if DEBUGINFOD_URLS is set, on those servers.\n"
		"A file is used only if its build id is the recorded one. The recording is "
		"replaced "
		"in one step, so it is never left half written.",
	.examples = "cairn symbolize cairn.pftrace --debug-dir build/\n"
		    "DEBUGINFOD_URLS=https://debuginfod.debian.net cairn symbolize",
	.operands = COMPLETE_FILES,
	.options = { options },
	.failure_status = 2,
	.run = run_symbolize,
};
