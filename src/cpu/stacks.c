#include "cpu/stacks.h"

#include "cpu/kallsyms.h"
#include "trace/frames.h"
#include "trace/metatrace.h"
#include "unwind/trace_frame.h"
#include "wire/wanted.h"

#include <limits.h>

#define CACHE_SLOTS 8192
#define KERNEL_MAPPING_ID UINT64_MAX

struct cached_frame {
	uint64_t mapping_id; // 0 for a free slot.
	uint64_t address;
	const struct frame *frame;
};

struct cpu_stacks {
	const struct cpu_plan *plan;
	struct frame_table *table;
	struct unwinder *unwinder;
	struct kallsyms *kallsyms; // Opened with the first kernel frame.
	VEC(const struct frame *) frames;
	struct cached_frame cache[CACHE_SLOTS];
	struct unwind_frame unwound[CPU_MAX_USER_FRAMES];
	uint64_t chain[CPU_MAX_USER_FRAMES];
};

struct cpu_stacks *cpu_stacks_create(const struct cpu_plan *plan, struct frame_table *table)
{
	struct cpu_stacks *stacks = NEW(struct cpu_stacks);
	stacks->plan = plan;
	stacks->table = table;
	stacks->unwinder = unwinder_create();
	return stacks;
}

void cpu_stacks_destroy(struct cpu_stacks *stacks)
{
	if (!stacks)
		return;
	unwinder_destroy(stacks->unwinder);
	kallsyms_close(stacks->kallsyms);
	VEC_FREE(&stacks->frames);
	free(stacks);
}

// The slot's frame is NULL if it is for the caller to fill in.
static struct cached_frame *cache_slot(struct cpu_stacks *stacks, uint64_t mapping_id,
				       uint64_t address)
{
	struct cached_frame *slot = &stacks->cache[hash_u64(address + mapping_id) % CACHE_SLOTS];
	if (slot->mapping_id != mapping_id || slot->address != address)
		*slot = (struct cached_frame){ mapping_id, address, NULL };
	return slot;
}

static struct kallsyms *open_kallsyms(void)
{
	char folder[PATH_MAX];
	return kallsyms_open(KALLSYMS_PATH, wanted_run_dir(folder, sizeof(folder)) ? folder : NULL);
}

static const struct frame *kernel_frame(struct cpu_stacks *stacks, uint64_t address)
{
	struct cached_frame *slot = cache_slot(stacks, KERNEL_MAPPING_ID, address);
	if (!slot->frame) {
		if (!stacks->kallsyms)
			stacks->kallsyms = open_kallsyms();
		slot->frame = frame_kernel(stacks->table, kallsyms_find(stacks->kallsyms, address));
	}
	return slot->frame;
}

static void add_kernel_frames(struct cpu_stacks *stacks, struct perf_chain chain)
{
	const struct frame *unnamed = NULL;
	for (size_t i = 0; i < chain.length; i++) {
		const struct frame *frame = kernel_frame(stacks, chain.addresses[i] - (i > 0));
		// A run of frames without names says no more than one of them.
		if (i > 0 && frame == VEC_LAST(&stacks->frames) &&
		    frame == (unnamed = unnamed ?: frame_kernel(stacks->table, NULL)))
			continue;
		VEC_PUSH(&stacks->frames, frame);
	}
}

static const struct frame *user_frame(struct cpu_stacks *stacks, struct space *space,
				      const struct unwind_frame *unwound)
{
	if (!trace_frame_is_lasting(unwound))
		return trace_frame(stacks->table, space, unwound);
	struct cached_frame *slot = cache_slot(stacks, unwound->mapping->id, unwound->address);
	if (!slot->frame)
		slot->frame = trace_frame(stacks->table, space, unwound);
	return slot->frame;
}

// Each frame holds the caller's frame pointer, then the return address.
static void follow_frame_pointers(uint64_t chain[CPU_MAX_USER_FRAMES], struct unwind_input *input)
{
	uint64_t base = input->regs.value[REG_SP], lowest = base;
	uint64_t frame[2] = { input->regs.value[REG_FP], input->regs.value[REG_PC] };
	size_t length = 0;
	for (;;) {
		chain[length++] = frame[1];
		if (length == CPU_MAX_USER_FRAMES || frame[0] < lowest ||
		    input->stack_size < sizeof(frame) ||
		    frame[0] - base > input->stack_size - sizeof(frame))
			break;
		lowest = frame[0] + sizeof(frame);
		memcpy(frame, (const uint8_t *)input->stack + (frame[0] - base), sizeof(frame));
	}
	input->chain = chain;
	input->chain_length = length;
	input->chain_limit = CPU_MAX_USER_FRAMES;
}

static struct unwind_result unwind(struct cpu_stacks *stacks, struct space *space,
				   const struct perf_sample *sample)
{
	METATRACE_SCOPE(METATRACE_UNWIND_INITIAL_ATTEMPT);
	const struct cpu_plan *plan = stacks->plan;
	struct unwind_input input = {
		.regs = sample->regs,
		.stack = sample->stack,
		.stack_size = sample->stack_size,
		.chain = sample->user.addresses,
		.chain_length = sample->user.length,
		.chain_limit =
			plan->max_chain_length - MIN(sample->kernel.length, plan->max_chain_length),
	};
	// The unwinder knows only x86-64's registers, but the kernel's chain serves any program.
	if (plan->user_frames == CPU_UNWIND_DWARF && !sample->is_32_bit)
		return unwind_stack(stacks->unwinder, space, &input, stacks->unwound,
				    CPU_MAX_USER_FRAMES);
	if (plan->user_frames == CPU_UNWIND_FRAME_POINTER)
		follow_frame_pointers(stacks->chain, &input);
	struct unwind_result result =
		unwind_chain(stacks->unwinder, space, &input, stacks->unwound, CPU_MAX_USER_FRAMES);
	if (sample->is_32_bit && result.error != UNWIND_COMPLETE)
		result.error = UNWIND_BAD_ARCH;
	return result;
}

bool cpu_sample_has_user_side(const struct perf_sample *sample)
{
	return sample->regs.known || sample->user.length;
}

// Until exec returns, the saved registers are those of a program that no longer exists.
static bool is_inside_exec(struct cpu_process *process, const struct perf_sample *sample)
{
	uint64_t pc = sample->regs.known ? sample->regs.value[REG_PC] : sample->user.addresses[0];
	if (process->in_exec && sample->kernel.length && !space_find(process->space, pc))
		return true;
	process->in_exec = false;
	return false;
}

struct cpu_stack cpu_stacks_resolve(struct cpu_stacks *stacks, struct cpu_process *process,
				    const struct perf_sample *sample)
{
	stacks->frames.count = 0;
	add_kernel_frames(stacks, sample->kernel);
	struct unwind_result result = { .error = UNWIND_COMPLETE };
	if (cpu_sample_has_user_side(sample) && !is_inside_exec(process, sample))
		result = unwind(stacks, process->space, sample);
	for (size_t i = 0; i < result.count; i++)
		VEC_PUSH(&stacks->frames, user_frame(stacks, process->space, &stacks->unwound[i]));
	if (result.error != UNWIND_COMPLETE)
		VEC_PUSH(&stacks->frames,
			 frame_cut(stacks->table, unwind_error_name(result.error)));
	// A task in the kernel without a program's stack, where kernel frames were not asked for.
	if (!stacks->frames.count)
		VEC_PUSH(&stacks->frames, frame_kernel(stacks->table, NULL));
	return (struct cpu_stack){ stacks->frames.items, stacks->frames.count, result.error };
}
