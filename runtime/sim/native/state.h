// What a launch is given and gives back, and the thread that is running. `engine.py` mirrors the structs.
#pragma once

typedef long long i64;
typedef unsigned u32;
typedef unsigned long long u64;

extern "C" {
void* calloc(__SIZE_TYPE__, __SIZE_TYPE__);
void* realloc(void*, __SIZE_TYPE__);
void free(void*);
void* memset(void*, int, __SIZE_TYPE__);
void* memmove(void*, const void*, __SIZE_TYPE__);
int memcmp(const void*, const void*, __SIZE_TYPE__);
}

enum Space : i64 { read_only, writable, shared };

// Memory that the launch may touch.
struct Region {
  u64 begin, end;
  Space space;
  i64 granule;  // in bytes; races are tracked for each
};

enum Access : i64 { read, write, atomic };

enum FaultKind : i64 {
  no_fault, out_of_bounds, misaligned, read_only_written, race, unwritten, missed_barrier, missed_warp,
  undefined_behaviour, local_out_of_bounds, out_of_memory, copy_under_way, short_warp, unequal_halves, interrupted
};

struct Witness {
  i64 block, thread, line;
  Access access;
};

struct Fault {
  FaultKind kind;
  i64 region;  // or -1
  u64 address;
  i64 size;
  Witness here, other;
};

enum Counter {
  requested_bytes, load_bytes, store_bytes, bank_conflicts, divergent_branches, matrix_multiply_adds, counter_count
};

struct Launch {
  void (*entry)(void** slots);
  void** slots;
  i64 grid[3], block[3];
  i64 warp_size, banks, sector_bytes;
  i64 crosses_wide_reads;  // whether lanes 0 to 3 read 16 bytes of shared memory with 20 to 23, and so on
  Region* regions;
  i64 region_count;
  u64 code_begin, code_end, constants_end;
  const u32* lines;  // for each byte of code, its statement's line, or 0 inside a helper
  i64 stores_may_collide;
  u64 schedule;  // 0 for the natural order, or else the seed of a shuffled one
  i64* counters;  // by line, region and `Counter`; null if they are not wanted
  i64* multiply_adds_by_block;  // null likewise
  char* dynamic_shared;
  Fault fault;

  // For a sample, which takes blocks until it has `spent` its `budget` of events. Null and zero otherwise.
  struct Habit* habits;  // by line, region and `Access`
  i64 budget, thread_budget, spent, blocks_run;
  i64 was_cut;  // whether a thread was stopped for going over its own budget

  void* main_thread_state;  // Python's, if this is the thread that runs signal handlers
};

// Where a statement of the kernel is in the compiled code.
struct Site {
  u32 offset, line;
};

struct Event {
  u64 address;
  Site site;
  int region;  // or -1 for the start of a basic block
  short size;
  char access;
  bool is_predicated;
};

enum Wait { running, at_barrier, at_warp_operation, finished };

struct Thread {
  void* stack_pointer;
  char* stack;
  Wait wait;
  Site site;  // where it waits
  u64 value, mask;  // what it gives to the warp, and the lanes that must take part
  int source;  // the lane whose value it wants, or -1 for a ballot
  void (*operation)(Thread* warp);  // in place of those three: what the whole warp does with its `operands`
  void* operands;
  Event* events;
  i64 event_count, event_room, spent;
  struct Copy* copies;  // the asynchronous ones that are under way, oldest first
  i64 copy_count, copy_room;
  u32 committed_groups;
};

struct Position {
  u32 thread[3], block[3], block_dim[3], grid_dim[3], lane, warp, warp_size;
  char* dynamic_shared;
};

constexpr int most_threads = 1024, most_lanes = 64;
constexpr u64 stack_bytes = (256 << 10) + 320;  // not a power of two, or all stacks would share cache sets

extern "C" {
Position sim_position;
}

static Launch* launch;
static Thread threads[most_threads];
static Thread* current;
static u32 current_block;

// Counts the blocks begun and the barriers passed. Accesses at one time are not ordered.
static u32 now, block_start;

static Witness witness(Site site, Access access = read) {
  return {current_block, current - threads, site.line, access};
}

// The kernel's statement that is running, given the frame of a function that it called, however indirectly.
static inline Site site_of(void* frame_address) {
  for (u64* frame = static_cast<u64*>(frame_address);; frame = reinterpret_cast<u64*>(frame[0])) {
    if (frame[1] <= launch->code_begin || frame[1] > launch->code_end) return {0, 0};
    const u32 offset = frame[1] - 1 - launch->code_begin;
    if (launch->lines[offset]) return {offset, launch->lines[offset]};
  }
}

#define CALLER __builtin_frame_address(0)
