#include "unwind/unwind.h"

#include "base/hash.h"
#include "unwind/walk.h"

enum {
	CACHE_SLOTS = 1 << 14,
	CONFIRMED_SLOTS = 16,
	// A thread's start function has at most this many frames outside it.
	TAIL_FRAMES = ARRAY_SIZE(((struct stack_tail *)0)->callers),
};

struct cached_step {
	uint64_t place; // Twice the ELF virtual address, plus 1 for a return address.
	uint32_t image_serial;
	struct step step;
};

struct unwinder {
	struct cached_step *cache; // Direct-mapped, and shared by all processes that map a file.
	uint8_t window[MEMORY_WINDOW_BYTES];
};

struct job {
	struct unwinder *unwinder;
	const struct unwind_input *input;
	struct walk walk;
	struct step *step; // The current frame's; NULL where there is no image.
	struct unwind_frame *frames;
	size_t count, capacity;
	// While the thread waits, its memory can show that the space is out of date.
	bool confirms_mappings, is_stale;
	uint64_t confirmed[CONFIRMED_SLOTS];
};

const char *unwind_error_name(enum unwind_error error)
{
	static const char *const names[] = {
		[UNWIND_COMPLETE] = "NONE",
		[UNWIND_MEMORY_INVALID] = "MEMORY_INVALID",
		[UNWIND_NO_INFO] = "UNWIND_INFO",
		[UNWIND_UNSUPPORTED] = "UNSUPPORTED",
		[UNWIND_INVALID_MAP] = "INVALID_MAP",
		[UNWIND_MAX_FRAMES_EXCEEDED] = "MAX_FRAMES_EXCEEDED",
		[UNWIND_REPEATED_FRAME] = "REPEATED_FRAME",
		[UNWIND_INVALID_ELF] = "INVALID_ELF",
		[UNWIND_BAD_ARCH] = "BAD_ARCH",
	};
	return (size_t)error < ARRAY_SIZE(names) && names[error] ? names[error] : "UNKNOWN";
}

struct unwinder *unwinder_create(void)
{
	return NEW(struct unwinder);
}

void unwinder_trim(struct unwinder *unwinder)
{
	free(take_ptr(&unwinder->cache));
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (unwinder)
		unwinder_trim(unwinder);
	free(unwinder);
}

// The result is valid until the next call. NULL if there is no image.
static struct step *find_step(struct unwinder *unwinder, const struct mapping *mapping, uint64_t pc,
			      bool is_return_address)
{
	if (!mapping || !mapping->image)
		return NULL;
	if (UNLIKELY(!unwinder->cache))
		unwinder->cache = xcalloc(CACHE_SLOTS, sizeof(*unwinder->cache));
	uint64_t place = (pc - mapping->bias) << 1 | is_return_address;
	uint32_t serial = (uint32_t)image_serial(mapping->image);
	struct cached_step *slot =
		&unwinder->cache[hash_u64(place ^ (uint64_t)serial << 40) % CACHE_SLOTS];
	if (UNLIKELY(slot->place != place || slot->image_serial != serial)) {
		struct step step =
			step_compute(mapping->image, pc - mapping->bias, is_return_address);
		*slot = (struct cached_step){ place, serial, step };
	}
	return &slot->step;
}

static struct unwind_frame describe(const struct mapping *mapping, const struct step *step,
				    uint64_t pc, bool is_return_address)
{
	bool follows_call = is_return_address && !(step && step->is_planted);
	return (struct unwind_frame){ .pc = pc, .address = pc - follows_call, .mapping = mapping };
}

struct unwind_frame unwind_frame_at(struct unwinder *unwinder, struct space *space, uint64_t pc,
				    bool is_return_address)
{
	const struct mapping *mapping = space_find_known(space, pc - is_return_address);
	return describe(mapping, find_step(unwinder, mapping, pc, is_return_address), pc,
			is_return_address);
}

static const struct mapping *find_mapping(struct job *job, uint64_t address)
{
	const struct mapping *mapping = job->walk.mapping;
	if (mapping && address - mapping->start < mapping->end - mapping->start)
		return mapping;
	if (!job->confirms_mappings)
		return space_find(job->walk.space, address);
	mapping = space_find_known(job->walk.space, address);
	uint64_t *confirmed = &job->confirmed[mapping ? mapping->id % CONFIRMED_SLOTS : 0];
	if (mapping && (*confirmed == mapping->id || space_confirm(job->walk.space, mapping))) {
		*confirmed = mapping->id;
		return mapping;
	}
	job->is_stale = true;
	return NULL;
}

// Makes the walk's program counter the current frame, and adds that to the result.
static enum unwind_error enter_frame(struct job *job)
{
	struct walk *walk = &job->walk;
	uint64_t pc = walk->regs.value[REG_PC];
	if (!pc && walk->is_return_address && job->count)
		return UNWIND_COMPLETE;
	walk->mapping = find_mapping(job, pc - walk->is_return_address);
	// A return address that leads nowhere is no frame, but a thread is where it is.
	if (!walk->mapping && job->count && walk->is_return_address)
		return UNWIND_INVALID_MAP;
	if (job->count == job->capacity)
		return UNWIND_MAX_FRAMES_EXCEEDED;
	job->step = find_step(job->unwinder, walk->mapping, pc, walk->is_return_address);
	job->frames[job->count++] = describe(walk->mapping, job->step, pc, walk->is_return_address);
	return walk->mapping ? WALK_ON : UNWIND_INVALID_MAP;
}

static enum unwind_error enter_caller(struct job *job, uint64_t return_address)
{
	job->walk.regs.value[REG_PC] = return_address;
	job->walk.is_return_address = true;
	return enter_frame(job);
}

static enum unwind_error leave_frame(struct job *job)
{
	if (!job->step)
		return walk_generated_code(&job->walk);
	switch (job->step->kind) {
	case STEP_OFFSETS:
		return walk_by_offsets(&job->walk, job->step);
	case STEP_ROW:
	case STEP_REALIGNED:
		return walk_by_row(&job->walk);
	case STEP_SIGNAL:
		return walk_by_signal_frame(&job->walk);
	case STEP_ROOT:
		return UNWIND_COMPLETE;
	case STEP_DAMAGED:
		return UNWIND_INVALID_ELF;
	default:
		return walk_by_evidence(&job->walk, job->step);
	}
}

static enum unwind_error walk_stack(struct job *job)
{
	const uint64_t *value = job->walk.regs.value;
	enum unwind_error error = enter_frame(job);
	while (error == WALK_ON) {
		uint64_t pc = value[REG_PC], sp = value[REG_SP];
		error = leave_frame(job);
		if (error == WALK_ON)
			error = pc == value[REG_PC] && sp == value[REG_SP] ? UNWIND_REPEATED_FRAME
									   : enter_frame(job);
	}
	return error;
}

// Where the space keeps the callers of this frame, if it is one that starts a thread.
static struct stack_tail *tail_of(struct job *job, const struct unwind_frame *frame)
{
	struct step *step = find_step(job->unwinder, frame->mapping, frame->pc, true);
	if (!step || frame->address == frame->pc)
		return NULL;
	if (step->starts == STARTS_UNKNOWN)
		step->starts =
			step_thread_start(frame->mapping->image, frame->pc - frame->mapping->bias);
	if (step->starts == STARTS_NOTHING)
		return NULL;
	return &job->walk.space->tails[step->starts == STARTS_OTHER_THREAD];
}

static void learn_tail(struct job *job)
{
	for (size_t outside = 1; outside <= TAIL_FRAMES && outside < job->count; outside++) {
		const struct unwind_frame *frame = &job->frames[job->count - 1 - outside];
		struct stack_tail *tail = tail_of(job, frame);
		if (!tail)
			continue;
		*tail = (struct stack_tail){ .pc = frame->pc };
		for (size_t i = 0; i < outside; i++)
			tail->callers[i] = frame[1 + i].pc;
		return;
	}
}

// glibc is built without frame pointers, so a chain ends in the function that starts the thread.
// That is the whole stack. Its callers are added if known, so that all stacks have the same root.
static enum unwind_error finish_at_thread_start(struct job *job, enum unwind_error error)
{
	const struct unwind_frame *last = job->count ? &job->frames[job->count - 1] : NULL;
	const struct stack_tail *tail = last ? tail_of(job, last) : NULL;
	if (!tail)
		return error;
	for (size_t i = 0; i < TAIL_FRAMES && tail->pc == last->pc && tail->callers[i]; i++)
		enter_caller(job, tail->callers[i]);
	return UNWIND_COMPLETE;
}

// Whether the frame pointer belongs to the current frame, and was not left by another.
static bool owns_frame_pointer(const struct job *job)
{
	uint64_t fp = job->walk.regs.value[REG_FP], sp = job->walk.regs.value[REG_SP];
	if (!job->step || job->step->kind != STEP_OFFSETS)
		return fp >= sp;
	return job->step->base == REG_FP ||
	       fp == sp + (uint64_t)job->step->cfa_offset + (uint64_t)step_saved_fp(job->step);
}

// The place in the kernel's chain of the return address that the current frame pointer leads to,
// or 0. The kernel started from the same registers, so its steps are retraced through the copy.
static size_t meet_chain(struct job *job)
{
	const struct unwind_input *input = job->input;
	if (!regs_has(&input->regs, REG_FP) || !regs_has(&job->walk.regs, REG_FP))
		return 0;
	uint64_t fp = input->regs.value[REG_FP], record[2];
	for (size_t at = 1; at < input->chain_length; at++) {
		if (fp == job->walk.regs.value[REG_FP])
			return owns_frame_pointer(job) ? at : 0;
		if (!memory_read(&job->walk.memory, fp, record, sizeof(record)) ||
		    record[1] != input->chain[at])
			return 0;
		fp = record[0];
	}
	return 0;
}

static bool has_frame_record(struct job *job)
{
	if (job->step)
		return step_has_frame_record(job->step);
	return job->walk.mapping->kind == MAPPING_ANONYMOUS &&
	       walk_generated_code_has_frame_record(&job->walk);
}

// The chain can be believed for as long as each function in it is known to keep a frame pointer.
static enum unwind_error follow_chain(struct job *job)
{
	const struct unwind_input *input = job->input;
	for (size_t at = meet_chain(job); at && at < input->chain_length; at++) {
		if (!has_frame_record(job) || !walk_is_return_address(&job->walk, input->chain[at]))
			break;
		enum unwind_error error = enter_caller(job, input->chain[at]);
		if (error != WALK_ON)
			return error;
		if (job->step && job->step->kind == STEP_ROOT)
			return UNWIND_COMPLETE;
	}
	return finish_at_thread_start(job, UNWIND_MEMORY_INVALID);
}

static void restart(struct job *job, struct space *space)
{
	const struct unwind_input *input = job->input;
	job->count = 0;
	job->walk = (struct walk){
		.space = space,
		.regs = input->regs,
		.is_return_address = input->pc_is_return_address,
		.memory = { .bytes = input->stack,
			    .start = input->regs.value[REG_SP],
			    .size = input->stack ? input->stack_size : 0,
			    .mem_fd = input->stack ? -1 : space_mem_fd(space),
			    .window = job->unwinder->window },
	};
}

struct unwind_result unwind_stack(struct unwinder *unwinder, struct space *space,
				  const struct unwind_input *input, struct unwind_frame *frames,
				  size_t capacity)
{
	if (!regs_has(&input->regs, REG_PC) || !regs_has(&input->regs, REG_SP))
		return (struct unwind_result){ .error = UNWIND_BAD_ARCH };
	struct job job = { unwinder, input, .frames = frames, .capacity = capacity };
	restart(&job, space);
	job.confirms_mappings = job.walk.memory.mem_fd >= 0;
	enum unwind_error error = walk_stack(&job);
	if (job.is_stale) {
		space_reread_all(space);
		job.confirms_mappings = false;
		restart(&job, space);
		error = walk_stack(&job);
	}
	if (error == UNWIND_MEMORY_INVALID)
		error = follow_chain(&job);
	else if (error == UNWIND_COMPLETE && input->stack)
		learn_tail(&job);
	return (struct unwind_result){ job.count, error };
}

struct unwind_result unwind_chain(struct unwinder *unwinder, struct space *space,
				  const struct unwind_input *input, struct unwind_frame *frames,
				  size_t capacity)
{
	struct job job = {
		unwinder, input, { .space = space }, .frames = frames, .capacity = capacity
	};
	for (size_t at = 0; at < input->chain_length; at++) {
		job.walk.regs.value[REG_PC] = input->chain[at];
		job.walk.is_return_address = at > 0;
		enum unwind_error error = enter_frame(&job);
		if (error != WALK_ON)
			return (struct unwind_result){ job.count, error };
		if ((job.step && job.step->kind == STEP_ROOT) ||
		    finish_at_thread_start(&job, WALK_ON) == UNWIND_COMPLETE)
			return (struct unwind_result){ job.count, UNWIND_COMPLETE };
	}
	bool was_cut = input->chain_limit && input->chain_length >= input->chain_limit;
	return (struct unwind_result){ job.count,
				       was_cut ? UNWIND_MAX_FRAMES_EXCEEDED : UNWIND_NO_INFO };
}
