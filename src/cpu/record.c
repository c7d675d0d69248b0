#include "cpu/record.h"

#include <string.h>

#define ORIGIN_WORDS 3

// Every field of a record is a 64-bit word or a pair of 32-bit halves.
struct words {
	const uint64_t *next;
	size_t left;
	bool failed;
};

static const uint64_t *take_words(struct words *words, uint64_t count)
{
	if (words->failed || count > words->left) {
		words->failed = true;
		return NULL;
	}
	const uint64_t *taken = words->next;
	words->next += count;
	words->left -= count;
	return taken;
}

static uint64_t take_word(struct words *words)
{
	const uint64_t *word = take_words(words, 1);
	return word ? *word : 0;
}

static void take_pids(struct words *words, pid_t *first, pid_t *second)
{
	uint64_t word = take_word(words);
	*first = (pid_t)(uint32_t)word;
	*second = (pid_t)(word >> 32);
}

// Takes all that is left.
static const char *take_text(struct words *words)
{
	size_t size = words->left * sizeof(uint64_t);
	const char *text = (const char *)take_words(words, words->left);
	if (text && memchr(text, '\0', size))
		return text;
	words->failed = true;
	return "";
}

static void take_counters(const struct perf_layout *layout, struct words *words,
			  struct perf_counters *counters)
{
	uint64_t count = take_word(words);
	words->failed |= count > PERF_MAX_COUNTERS;
	counters->count = words->failed ? 0 : count;
	counters->time_running_ns =
		layout->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING ? take_word(words) : 0;
	counters->lost = 0;
	for (size_t i = 0; i < counters->count; i++) {
		counters->values[i] = take_word(words);
		if (layout->read_format & PERF_FORMAT_LOST_RECORDS)
			counters->lost += take_word(words);
	}
}

static void take_chains(struct words *words, struct perf_sample *sample)
{
	uint64_t length = take_word(words);
	const uint64_t *entries = take_words(words, length);
	struct perf_chain *chain = NULL;
	for (size_t i = 0; entries && i < length; i++) {
		if (entries[i] < (uint64_t)PERF_CONTEXT_MAX) {
			if (chain)
				chain->length++;
			continue;
		}
		// The user part comes last, and is whatever a stack held: it may look like a
		// marker.
		if (chain == &sample->user)
			break;
		chain = entries[i] == (uint64_t)PERF_CONTEXT_KERNEL ? &sample->kernel
			: entries[i] == (uint64_t)PERF_CONTEXT_USER ? &sample->user
								    : NULL;
		if (chain)
			*chain = (struct perf_chain){ .addresses = &entries[i + 1] };
	}
}

static void take_registers(struct words *words, struct perf_sample *sample)
{
	static const uint8_t in_sampled_order[] = {
		X86_RAX, X86_RBX, X86_RCX, X86_RDX, X86_RSI, X86_RDI, X86_RBP, X86_RSP, X86_RIP,
		X86_R8,	 X86_R9,  X86_R10, X86_R11, X86_R12, X86_R13, X86_R14, X86_R15,
	};
	uint64_t abi = take_word(words);
	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
	for (size_t i = 0; i < ARRAY_SIZE(in_sampled_order); i++)
		regs_set(&sample->regs, in_sampled_order[i], take_word(words));
}

// The kernel reserves a fixed size, then says how much of it it could fill.
static void take_stack(struct words *words, struct perf_sample *sample)
{
	uint64_t reserved = take_word(words);
	if (!reserved)
		return;
	sample->stack = (const uint8_t *)take_words(words, reserved / sizeof(uint64_t));
	sample->stack_size = take_word(words);
	words->failed |= reserved % sizeof(uint64_t) || sample->stack_size > reserved;
}

static void take_sample(const struct perf_layout *layout, struct words *words,
			struct perf_sample *sample)
{
	*sample = (struct perf_sample){ 0 };
	take_words(words, ORIGIN_WORDS);
	if (layout->sample_type & PERF_SAMPLE_PERIOD)
		sample->period = take_word(words);
	if (layout->sample_type & PERF_SAMPLE_READ)
		take_counters(layout, words, &sample->counters);
	if (layout->sample_type & PERF_SAMPLE_CALLCHAIN)
		take_chains(words, sample);
	if (layout->sample_type & PERF_SAMPLE_REGS_USER)
		take_registers(words, sample);
	if (layout->sample_type & PERF_SAMPLE_STACK_USER)
		take_stack(words, sample);
}

static void take_mmap(struct words *words, struct mapped_range *entry)
{
	*entry = (struct mapped_range){ 0 };
	take_word(words); // The pid and tid, which the origin repeats.
	entry->start = take_word(words);
	entry->end = entry->start + take_word(words);
	entry->offset = take_word(words);
	uint64_t device = take_word(words);
	entry->major = (uint32_t)device;
	entry->minor = (uint32_t)(device >> 32);
	entry->inode = take_word(words);
	take_words(words, 2); // The inode's generation, the protection and the flags.
	entry->path = take_text(words);
	words->failed |= entry->end <= entry->start;
}

bool perf_record_origin(const void *bytes, size_t size, struct perf_origin *ret)
{
	const struct perf_event_header *header = bytes;
	struct words words = { .next = bytes, .left = size / sizeof(uint64_t) };
	if (size % sizeof(uint64_t) || words.left < 1 + ORIGIN_WORDS)
		return false;
	take_words(&words, header->type == PERF_RECORD_SAMPLE ? 1 : words.left - ORIGIN_WORDS);
	take_pids(&words, &ret->pid, &ret->tid);
	ret->time = take_word(&words);
	ret->event_id = take_word(&words);
	return true;
}

bool perf_record_parse(const struct perf_layout *layout, const void *bytes, size_t size,
		       struct perf_record *ret)
{
	if (!perf_record_origin(bytes, size, &ret->origin))
		return false;
	const struct perf_event_header *header = bytes;
	ret->type = header->type;
	ret->misc = header->misc;
	struct words words = { (const uint64_t *)bytes + 1, size / sizeof(uint64_t) - 1, false };
	if (ret->type != PERF_RECORD_SAMPLE)
		words.left -= ORIGIN_WORDS;

	switch (ret->type) {
	case PERF_RECORD_SAMPLE:
		take_sample(layout, &words, &ret->sample);
		break;
	case PERF_RECORD_MMAP2:
		take_mmap(&words, &ret->mmap);
		break;
	case PERF_RECORD_COMM:
		take_pids(&words, &ret->comm.pid, &ret->comm.tid);
		ret->comm.name = take_text(&words);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		take_pids(&words, &ret->task.pid, &ret->task.parent_pid);
		take_pids(&words, &ret->task.tid, &ret->task.parent_tid);
		break;
	case PERF_RECORD_LOST:
		take_word(&words);
		ret->lost = take_word(&words);
		break;
	default:
		break;
	}
	return !words.failed;
}

bool perf_counters_parse(const struct perf_layout *layout, const void *bytes, size_t size,
			 struct perf_counters *ret)
{
	struct words words = { .next = bytes, .left = size / sizeof(uint64_t) };
	take_counters(layout, &words, ret);
	return !words.failed;
}
