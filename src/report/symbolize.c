#include "report/symbolize.h"

#include "image/names.h"
#include "trace/batch.h"
#include "trace/packet.h"
#include "trace/symbols.h"
#include "trace/wire.h"

enum {
	FIELD_SEQUENCE = 10,
	FIELD_MODULE_SYMBOLS = 61,
	// Writers count their sequences from 1.
	SYMBOLS_SEQUENCE = INT32_MAX,
};

struct place {
	uint32_t mapping;
	uint64_t address;
	bool is_named;
};

typedef VEC(struct place) place_list;

static int compare_places(const void *a, const void *b)
{
	const struct place *x = a, *y = b;
	return x->mapping != y->mapping ? COMPARE(x->mapping, y->mapping)
					: COMPARE(x->address, y->address);
}

// The addresses in files that lack a name or a source file, by mapping.
static void find_places(const struct profile *profile, place_list *places)
{
	VEC_EACH(frame, &profile->frames) {
		const struct profile_function *function =
			&profile->functions.items[frame->function];
		bool is_native = function->role != ROLE_KERNEL && function->role != ROLE_PROFILER &&
				 function->role != ROLE_MARKER;
		if (is_native && !frame->inlined && (!function->named || !frame->file[0]) &&
		    profile->mappings.items[frame->mapping].path[0])
			VEC_PUSH(places,
				 (struct place){ frame->mapping, frame->address, function->named });
	}
	VEC_SORT(places, compare_places);
}

// A packet with no time sorts after all that came before it in the file.
static void write_packet(struct buf *out, const struct profile_mapping *mapping,
			 const struct build_id *id, struct buf *addresses)
{
	if (!addresses->size)
		return;
	symbols_add_module(addresses, mapping->path, id);
	CLEANUP(buf_deinit) struct buf packet = { 0 };
	wire_number(&packet, FIELD_SEQUENCE, SYMBOLS_SEQUENCE);
	wire_bytes(&packet, FIELD_MODULE_SYMBOLS, addresses->data, addresses->size);
	wire_bytes(out, TRACE_FIELD_PACKET, packet.data, packet.size);
	addresses->size = 0;
}

static void symbolize_place(struct symbolized_library *library, struct image *image,
			    const struct place *place, struct buf *addresses)
{
	struct image_frame found[IMAGE_MAX_INLINED];
	size_t count = image ? image_describe(image, place->address, found) : 0;
	bool gains_name = !place->is_named && count && found[count - 1].function;
	bool gains_file = count && found[count - 1].file && (place->is_named || gains_name);
	library->named += gains_name;
	library->located += gains_file;
	library->unnamed += !place->is_named && !gains_name;
	if (gains_name || gains_file)
		symbols_add_address(addresses, place->address, found, count);
}

static void symbolize_library(struct symbolization *result, const struct profile_mapping *mapping,
			      const struct place *places, size_t count)
{
	struct symbolized_library library = { .mapping = mapping };
	struct build_id id;
	struct image *image = build_id_parse(mapping->build_id, &id)
				      ? image_open_build_id(&id, mapping->path)
				      : NULL;
	CLEANUP(buf_deinit) struct buf addresses = { 0 };
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || places[i].address != places[i - 1].address)
			symbolize_place(&library, image, &places[i], &addresses);
		if (addresses.size >= PACKET_SPLIT_BYTES || i + 1 == count)
			write_packet(&result->packets, mapping, &id, &addresses);
	}
	image_unref(image);
	image_release_unused();
	VEC_PUSH(&result->libraries, library);
}

void symbolization_init(struct symbolization *result, const struct profile *profile)
{
	*result = (struct symbolization){ 0 };
	CLEANUP(drop_vec) place_list places = { 0 };
	find_places(profile, &places);
	for (size_t first = 0, end = 0; first < places.count; first = end) {
		uint32_t mapping = places.items[first].mapping;
		while (end < places.count && places.items[end].mapping == mapping)
			end++;
		symbolize_library(result, &profile->mappings.items[mapping], &places.items[first],
				  end - first);
	}
}

void symbolization_deinit(struct symbolization *result)
{
	VEC_FREE(&result->libraries);
	buf_deinit(&result->packets);
}
