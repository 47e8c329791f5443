// Runs a launch: block after block, and in each, every warp up to the next barrier.
#pragma once
#include "watch.h"

constexpr unsigned char poison = 0xff;  // NaN as any float

static u64 random_state;

static u64 random_below(u64 limit) {
  random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (random_state >> 24) % limit;
}

// The numbers below `count`, in the order in which to run them.
struct Order {
  u64 count, start = 0, step = 1;

  explicit Order(u64 count) : count(count) {
    if (!launch->schedule) return;
    start = random_below(count);
    for (step = 1 + random_below(count); !is_coprime(step, count);) ++step;
  }

  u64 operator[](u64 n) const { return launch->schedule ? (start + n * step) % count : n; }

  static bool is_coprime(u64 a, u64 b) { return b ? is_coprime(b, a % b) : a == 1; }
};

static bool has_failed() { return launch->fault.kind != no_fault; }

static void report_absence(FaultKind kind, Thread& waiting, Thread& absent) {
  const i64 elsewhere = absent.wait == finished ? -1 : i64(absent.site.line);
  current = &waiting;
  launch->fault = {kind, -1, 0, 0, witness(waiting.site), {current_block, &absent - threads, elsewhere}};
}

// Completes an instruction that takes every lane of the warp.
static bool operate(Thread* warp, int width, Thread& first) {
  for (Thread* lane = warp; lane < warp + width; ++lane) {
    if (lane->wait == at_warp_operation && lane->site.offset == first.site.offset) continue;
    report_absence(missed_warp, first, *lane);
    return false;
  }
  width < launch->warp_size ? report_absence(short_warp, first, first) : first.operation(warp);
  for (Thread* lane = warp; lane < warp + width; ++lane) lane->wait = running;
  return !has_failed();
}

static void wait_for_whole_warp(void (*operation)(Thread*)) {
  current->operation = operation;
  wait_for(at_warp_operation);
}

// Completes the earliest operation that lanes wait at. False if there is none, or it fails.
static bool meet(Thread* warp, int width) {
  Thread* first = nullptr;
  for (Thread* lane = warp; lane < warp + width; ++lane) {
    if (lane->wait == at_warp_operation && (!first || lane->site.offset < first->site.offset)) first = lane;
  }
  if (!first) return false;
  if (first->operation) return operate(warp, width, *first);
  u64 present = 0, votes = 0, values[most_lanes];
  for (int lane = 0; lane < width; ++lane) {
    if (!(first->mask >> lane & 1) || warp[lane].wait == finished) continue;
    if (warp[lane].wait != at_warp_operation || warp[lane].site.offset != first->site.offset) {
      report_absence(missed_warp, *first, warp[lane]);
      return false;
    }
    present |= 1ULL << lane;
    votes |= (warp[lane].value & 1) << lane;
    values[lane] = warp[lane].value;
  }
  if (!(present >> (first - warp) & 1)) {  // its own mask leaves it out
    report_absence(missed_warp, *first, *first);
    return false;
  }
  for (int lane = 0; lane < width; ++lane) {
    if (!(present >> lane & 1)) continue;
    const int source = warp[lane].source;
    warp[lane].value = source < 0 ? votes : present >> source & 1 ? values[source] : ~0ULL;
    warp[lane].wait = running;
  }
  return true;
}

static void run_warp(Thread* warp, int width) {
  do {
    const Order lanes(width);
    for (int n = 0; n < width && !has_failed(); ++n) {
      if (warp[lanes[n]].wait == running) resume(warp[lanes[n]]);
    }
  } while (!has_failed() && meet(warp, width));
  if (launch->counters && (!has_failed() || launch->was_cut)) replay(warp, width);
}

// Lets the threads past their barrier. False if all have finished, or some are not there.
static bool pass_barrier(int count) {
  Thread* first = threads;
  while (first < threads + count && first->wait != at_barrier) ++first;
  if (first == threads + count) return false;
  for (Thread* thread = threads; thread < threads + count; ++thread) {
    if (thread->wait != at_barrier || thread->site.offset != first->site.offset) {
      report_absence(missed_barrier, *first, *thread);
      return false;
    }
  }
  for (Thread* thread = threads; thread < threads + count; ++thread) thread->wait = running;
  ++now;
  return true;
}

static u64 granules_of(const Region& region) { return (region.end - region.begin) / region.granule + 1; }

static void run_block(u64 number) {
  const int count = launch->block[0] * launch->block[1] * launch->block[2], size = launch->warp_size;
  current_block = number;
  block_start = ++now;
  for (int axis = 0; axis < 3; number /= launch->grid[axis++]) {
    sim_position.block[axis] = number % launch->grid[axis];
  }
  for (int index = 0; index < launch->region_count; ++index) {
    const Region& region = launch->regions[index];
    if (region.space != shared) continue;
    memset(reinterpret_cast<void*>(region.begin), poison, region.end - region.begin);
    if (histories) memset(histories[index], 0, granules_of(region) * sizeof(History));
  }
  for (int n = 0; n < count; ++n) {
    if (!prepare(threads[n])) launch->fault.kind = out_of_memory;
  }
  do {
    const Order warps((count + size - 1) / size);
    for (u64 n = 0; n < warps.count && !has_failed(); ++n) {
      const int first = warps[n] * size;
      run_warp(threads + first, count - first < size ? count - first : size);
    }
  } while (!has_failed() && pass_barrier(count));
  ++launch->blocks_run;
  const FaultKind kind = launch->fault.kind;
  if (launch->was_cut && (kind == missed_barrier || kind == missed_warp)) launch->fault.kind = no_fault;
}

static void start_watching(u64 blocks) {
  block_starts = static_cast<BlockStart*>(calloc(blocks + 1, sizeof(BlockStart)));
  histories = static_cast<History**>(calloc(launch->region_count + 1, sizeof(History*)));
  if (!histories || !block_starts) launch->fault.kind = out_of_memory;
  for (int index = 0; index < launch->region_count && !has_failed(); ++index) {
    const Space space = launch->regions[index].space;
    if (space == read_only || (space == writable && launch->habits)) continue;  // a sample's may be huge
    histories[index] = static_cast<History*>(calloc(granules_of(launch->regions[index]), sizeof(History)));
    if (!histories[index]) launch->fault.kind = out_of_memory;
  }
}

static void stop_watching() {
  for (int index = 0; histories && index < launch->region_count; ++index) free(histories[index]);
  free(histories);
  free(block_starts);
  histories = nullptr, block_starts = nullptr;
}

extern "C" {

// Comes and goes with the GIL, so that it can leave an exception.
void sim_run(Launch* given, int is_watched, int is_on_main_thread) {
  void* const thread_state = PyEval_SaveThread();
  launch = given;
  launch->main_thread_state = is_on_main_thread ? thread_state : nullptr;
  start_steps();
  is_counting = launch->counters;
  now = 0;
  random_state = launch->schedule;
  suspected.kind = no_fault;
  sim_position.warp_size = launch->warp_size;
  sim_position.dynamic_shared = launch->dynamic_shared;
  for (int axis = 0; axis < 3; ++axis) {
    sim_position.block_dim[axis] = launch->block[axis];
    sim_position.grid_dim[axis] = launch->grid[axis];
  }
  const Order blocks(launch->grid[0] * launch->grid[1] * launch->grid[2]);
  if (is_watched) start_watching(blocks.count);
  for (u64 n = 0; n < blocks.count && !has_failed(); ++n) {
    if (launch->habits && launch->spent >= launch->budget) break;
    if (is_watched) block_starts[n] = {now + 1, u32(blocks[n])};
    run_block(blocks[n]);
  }
  stop_watching();
  is_counting = false;
  steps_left = 0;
  PyEval_RestoreThread(thread_state);
}

void sim_barrier() {
  current->site = site_of(CALLER);
  wait_for(at_barrier);
  if (launch->counters) record({0, current->site, -1});
}

// The `value` of the lane `source` or, if that is -1, a bit from the `value` of each lane.
u64 sim_exchange(u64 value, int source, u64 mask) {
  Thread& thread = *current;
  thread.site = site_of(CALLER);
  thread.value = value, thread.source = source, thread.mask = mask, thread.operation = nullptr;
  wait_for(at_warp_operation);
  return thread.value;
}

}  // extern "C"
