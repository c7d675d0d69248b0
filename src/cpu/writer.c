#include "cpu/writer.h"

#include "cpu.pb-c.h"
#include "cpu/defaults.h"
#include "trace/stack_writer.h"

// Programs whose stacks never repeat, such as compilers, must not make the trie grow without end.
#define MAX_TRIE_NODES (1u << 19)
#define STOP_REASON_GUARDRAIL 1

struct cpu_writer {
	const struct cpu_plan *plan;
	struct sequence *sequence;
	struct stack_trie *trie;
	struct stack_writer *stacks;
	struct map held; // The stacks on which the writer has a reference.
};

struct cpu_writer *cpu_writer_create(const struct cpu_plan *plan, struct cpu_output output)
{
	struct cpu_writer *writer = NEW(struct cpu_writer);
	writer->plan = plan;
	writer->sequence = sequence_open(output.sink);
	writer->trie = stack_trie_create();
	CLEANUP(cpu_defaults_deinit) struct cpu_defaults defaults;
	cpu_defaults_init(&defaults, plan);
	writer->stacks = stack_writer_create(output.frames, writer->trie, writer->sequence,
					     &defaults.packet);
	return writer;
}

void cpu_writer_destroy(struct cpu_writer *writer)
{
	stack_writer_destroy(writer->stacks);
	stack_trie_destroy(writer->trie);
	sequence_close(writer->sequence);
	map_deinit(&writer->held);
	free(writer);
}

void cpu_writer_clear_incremental_state(struct cpu_writer *writer)
{
	CLEANUP(cpu_defaults_deinit) struct cpu_defaults defaults;
	cpu_defaults_init(&defaults, writer->plan);
	stack_writer_clear(writer->stacks, &defaults.packet);
}

void cpu_writer_release_stacks(struct cpu_writer *writer)
{
	MAP_EACH(entry, &writer->held)
		stack_unref(writer->trie, entry->pointer);
	map_deinit(&writer->held);
}

void cpu_writer_flush(struct cpu_writer *writer)
{
	sequence_flush(writer->sequence);
}

static uint64_t intern_stack(struct cpu_writer *writer, const struct cpu_row *row)
{
	if (stack_trie_size(writer->trie) > MAX_TRIE_NODES)
		cpu_writer_release_stacks(writer);
	struct stack *stack = stack_trie_insert(writer->trie, row->stack.frames, row->stack.count);
	struct map_entry *entry = map_insert(&writer->held, (uintptr_t)stack);
	if (!entry->pointer)
		entry->pointer = stack_ref(stack);
	uint64_t id = stack_writer_intern(writer->stacks, stack, row->pid);
	stack_writer_flush(writer->stacks);
	return id;
}

static void write_packet(struct cpu_writer *writer, Trace__Packet *packet)
{
	PB_SET(packet, sequence_flags, TRACE__SEQUENCE_FLAG__NEEDS_STATE);
	packet_write(writer->sequence, packet);
}

void cpu_writer_row(struct cpu_writer *writer, const struct cpu_row *row)
{
	Trace__PerfSample sample = TRACE__PERF_SAMPLE__INIT;
	PB_SET(&sample, cpu, row->cpu);
	PB_SET_NONZERO(&sample, pid, (uint32_t)row->pid);
	PB_SET_NONZERO(&sample, tid, (uint32_t)row->tid);
	// Perfetto numbers the modes as the kernel does.
	PB_SET_NONZERO(&sample, cpu_mode,
		       (Trace__CpuMode)(row->misc & PERF_RECORD_MISC_CPUMODE_MASK));
	PB_SET(&sample, timebase_count, row->counts[0]);
	sample.follower_counts = row->counts + 1;
	sample.n_follower_counts = writer->plan->config->follower_count;
	PB_SET_NONZERO(&sample, sample_skipped_reason, row->skipped);
	if (row->stack.count) {
		PB_SET(&sample, callstack_iid, intern_stack(writer, row));
		if (row->stack.error != UNWIND_COMPLETE)
			PB_SET(&sample, unwind_error, row->stack.error);
	} else if (!row->skipped) {
		stack_writer_allow_none(writer->stacks);
		stack_writer_flush(writer->stacks);
	}

	CpuSampleDetail detail = CPU_SAMPLE_DETAIL__INIT;
	uint8_t encoded[32]; // Two tags and two varints.
	if (row->weight > 1)
		PB_SET(&detail, weight, row->weight);
	PB_SET_NONZERO(&detail, period, row->period);
	if (detail.has_weight || detail.has_period)
		PB_SET(&sample, cairn_sample,
		       ((ProtobufCBinaryData){ cpu_sample_detail__pack(&detail, encoded),
					       encoded }));

	Trace__Packet packet = TRACE__PACKET__INIT;
	PB_SET(&packet, timestamp, row->time);
	packet.perf_sample = &sample;
	write_packet(writer, &packet);
	stack_writer_commit(writer->stacks);
}

static void write_news(struct cpu_writer *writer, Trace__PerfSample *news)
{
	Trace__Packet packet = packet_now();
	packet.perf_sample = news;
	write_packet(writer, &packet);
}

void cpu_writer_loss(struct cpu_writer *writer, uint32_t cpu, uint64_t count)
{
	Trace__PerfSample loss = TRACE__PERF_SAMPLE__INIT;
	PB_SET(&loss, cpu, cpu);
	PB_SET(&loss, kernel_records_lost, count);
	write_news(writer, &loss);
}

void cpu_writer_guardrail(struct cpu_writer *writer)
{
	Trace__ProducerEvent event = TRACE__PRODUCER_EVENT__INIT;
	PB_SET(&event, source_stop_reason, STOP_REASON_GUARDRAIL);
	Trace__PerfSample news = TRACE__PERF_SAMPLE__INIT;
	news.producer_event = &event;
	write_news(writer, &news);
}

void cpu_writer_usage(struct cpu_writer *writer, uint64_t cpu_time_ns, uint64_t thinned)
{
	CpuUsage usage = CPU_USAGE__INIT;
	PB_SET_NONZERO(&usage, cpu_time_ns, cpu_time_ns);
	PB_SET(&usage, thinned, thinned);
	Trace__Packet packet = packet_now();
	PB_SET(&packet, cairn_cpu, packet_encode(&usage.base));
	write_packet(writer, &packet);
	free(packet.cairn_cpu.data);
}
