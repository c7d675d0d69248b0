// The JSON that src/report/html*.c write into the page. Large tables come as columns of equal
// length. Times are nanoseconds since the recording began.

export interface Data {
  title: string;
  facts: string[];
  // Brief names differ from each other, and gists need not. Null stands for the name itself.
  functions: { name: string[]; brief: (string | null)[]; gist: (string | null)[]; role: Role[] };
  paths: string[];
  // `file` and `library` index `paths`.
  frames: Record<"function" | "file" | "library" | "line" | "inlined", number[]>;
  // Stack 0 is the empty one. `parent` and `blame` say how far back that stack is in the table.
  stacks: Record<"parent" | "blame" | "frame", number[]>;
  // A page has one of these two.
  recording?: Recording;
  comparisons?: Comparison[];
  // What the command line asked for. `from` and `to` are times in `moments`.
  view: { metric: string; heap?: string; from?: number; to?: number };
}

export type Role = "program" | "allocator" | "library" | "kernel" | "profiler" | "marker";

export interface Remark {
  text: string;
  hint: string | null;
  level: "info" | "warning";
}

export interface Recording {
  // Rising from 0 to the end of the run. They hold the edges of `slices` equal slices.
  moments: number[];
  slices: number;
  snapshots: { name: string; heap: number; time: number }[];
  // `previous` is what the pid ran before its exec, or -1.
  processes: { pid: number; name: string; ended: boolean; previous: number }[];
  threads: { process: number; tid: number; name: string }[];
  heapNames: { name: string; notes: Remark[] }[];
  heaps: Heap[];
  sites: Record<
    "heap" | "thread" | "stack" | "peakBytes" | "peakBlocks" | "minSize" | "maxSize" |
    "byteVariance" | "blockVariance", number[]>;
  // What each site did since the moment before `moment`.
  changes: Record<
    "site" | "moment" | "allocatedBytes" | "allocatedBlocks" | "freedBytes" | "freedBlocks" |
    "temporaryBytes" | "temporaryBlocks", number[]>;
  cpu?: Cpu;
  resident?: { parts: string[]; series: (Series & { account: Account })[] };
}

// The reading of a process's resident memory that the text report explains.
export interface Account {
  time: number;
  parts: number[];
  verdict: string | null;
}

// A level over time, as one or more parts.
export interface Series {
  process: number;
  times: number[];
  parts: number[][];
}

export interface Heap extends Series {
  name: string;
  interval: number;
  peakBytes: number;
  peakTime: number;
}

export interface Cpu {
  event: string;
  isTime: boolean;
  notes: Remark[];
  rows: Record<"thread" | "stack" | "moment" | "samples" | "events", number[]>;
}

export interface Comparison {
  metric: string;
  title: string;
  unit: string;
  notes: Remark[];
  rows: Record<"stack" | "old" | "new" | "error", number[]>;
}

// A stack's figures, or those of several added up.
export interface Amount {
  size: number; // Its width in the graph; never negative.
  value: number; // In a diff, the change.
  old: number;
  variance: number;
}

// The figures of every stack for one view.
export interface Weights {
  self: Record<keyof Amount, Float64Array>;
  total: Amount;
  byThread?: Weights["self"]; // A diff has none.
  format: (value: number) => string;
  isChange: boolean;
  isCpu: boolean;
}

export interface Card {
  metric: string;
  title: string;
  figure: string;
  tone?: string;
  detail: string;
  notes: Remark[];
}

// What differs between the page of a recording and that of a diff.
export interface Source {
  metrics: string[];
  cards(): Card[];
  weights(): Weights;
  remarks(weights: Weights): Remark[];
  whyEmpty(): string;
}
