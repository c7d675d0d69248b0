// Unwinds through a damaged ELF file. The file's last bytes also make up the stack.
#include "image/image.h"
#include "unwind/rule_rows.h"
#include "unwind/space_private.h"

#include <unistd.h>

#define BASE UINT64_C(0x10000000)
#define STACK UINT64_C(0x7f0000000000)

enum {
	STACK_WORDS = 64,
	CODE_BYTES = 1024, // The seeds have their code in here.
	STRIDE = 17,
	MAX_FRAMES = 32,
};

// Two bytes stand for a word that is likely to lead somewhere.
static uint64_t word_from(const uint8_t *bytes)
{
	uint64_t value = bytes[0] | (uint64_t)(bytes[1] & 0x3f) << 8;
	const uint64_t kinds[] = { value, STACK + value % STACK_WORDS * sizeof(value),
				   BASE + value % CODE_BYTES, BASE + CODE_BYTES + value };
	return kinds[bytes[1] >> 6];
}

static struct space *space_with(struct image *image)
{
	struct space *space = space_create((struct space_owner){ INT32_MAX, getuid(), getgid() });
	const struct mapped_range file = { BASE, BASE + CODE_BYTES, .path = "/damaged" };
	region_table_put(&space->regions, region_create_open(&file, image, BASE), false);
	space_map(space,
		  &(struct mapped_range){ file.end, file.end + CODE_BYTES, .path = "//anon" });
	return space;
}

static void check(struct unwind_result result, const struct unwind_frame *frames)
{
	if (result.count > MAX_FRAMES || !strcmp(unwind_error_name(result.error), "UNKNOWN"))
		abort();
	for (size_t i = 0; i < result.count; i++) {
		if (frames[i].pc - frames[i].address > 1)
			abort();
	}
}

static void unwind_from_many_places(struct space *space, uint64_t *words)
{
	struct unwinder *unwinder = unwinder_create();
	struct unwind_input input = { .stack = words,
				      .stack_size = STACK_WORDS * sizeof(*words),
				      .chain = words + STACK_WORDS / 2,
				      .chain_length = STACK_WORDS / 2 };
	for (unsigned number = 0; number < REG_COUNT; number++)
		regs_set(&input.regs, number, words[number]);
	regs_set(&input.regs, REG_SP, STACK);
	struct unwind_frame frames[MAX_FRAMES];
	for (uint64_t offset = words[0] % STRIDE; offset <= CODE_BYTES; offset += STRIDE) {
		regs_set(&input.regs, REG_PC, BASE + offset);
		input.pc_is_return_address = offset & 1;
		check(unwind_stack(unwinder, space, &input, frames, MAX_FRAMES), frames);
	}
	check(unwind_chain(unwinder, space, &input, frames, MAX_FRAMES), frames);
	unwinder_destroy(unwinder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct image *image = NULL;
	if (size >= 2 * STACK_WORDS)
		error_destroy(image_open_memory(data, size, "/damaged", NULL, &image));
	if (!image)
		return 0;
	uint64_t words[STACK_WORDS];
	for (size_t i = 0; i < STACK_WORDS; i++)
		words[i] = word_from(data + size - 2 * (i + 1));
	struct space *space = space_with(image);
	unwind_from_many_places(space, words);
	space_destroy(space);
	CLEANUP(drop_vec) rule_rows rows = { 0 };
	rule_rows_compute(&rows, image, 0);
	image_unref(image);
	image_release_unused();
	return 0;
}
