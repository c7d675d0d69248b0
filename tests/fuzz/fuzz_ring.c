// A client that writes anything anywhere in its ring, between the engine's reads.
//
// The input is a list of steps: a 16-bit word index, a 16-bit word count, then that many words.
// They are stored at that index, `head` moves past them, and the engine reads what it can.
#include <string.h>

#include "unit/ring_pair.h"

static volatile uint64_t sink;

// Touches all that a valid record promises, so that the sanitizers can object.
static void use(const union record *record)
{
	size_t size = record->header.words * sizeof(uint64_t);
	union record *copy = memcpy(malloc(size), record, size);
	int type = record->header.type;
	if ((type == RECORD_ALLOC || type == RECORD_CPU_SAMPLE) && record_stack(record)) {
		const char *frames = (const char *)record_stack(record)->frames;
		size_t end = (size_t)(frames - (const char *)record) +
			     record_stack(record)->frame_count * sizeof(uint64_t) +
			     (wire_stack_regs(record_stack(record)) ? sizeof(struct regs) : 0);
		sink = ((const uint8_t *)copy)[end - 1];
	} else if (type == RECORD_MODULE) {
		sink = strlen((const char *)copy + sizeof(record->module));
	} else if (type == RECORD_PROCESS) {
		sink = strlen((const char *)copy + sizeof(record->process));
	}
	free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct test_ring *ring = test_ring_create((struct wire_config){ 0 });
	enum ring_status status = RING_EMPTY;
	for (uint16_t step[2]; size >= sizeof(step) && status != RING_CORRUPT;) {
		memcpy(step, data, sizeof(step));
		size_t count = MIN(step[1], (size - sizeof(step)) / sizeof(uint64_t));
		struct ring_claim claim = { ring->writer.words, ring->writer.word_mask, 0,
					    step[0] };
		ring_put_words(&claim, data + sizeof(step), count);
		data += sizeof(step) + count * sizeof(uint64_t);
		size -= sizeof(step) + count * sizeof(uint64_t);
		if (claim.next * sizeof(uint64_t) > ring->reader.control->head)
			ring->reader.control->head = claim.next * sizeof(uint64_t);
		while ((status = ring_read(&ring->reader, &ring->record)) == RING_RECORD)
			use(&ring->record);
	}
	test_ring_destroy(ring);
	return 0;
}
