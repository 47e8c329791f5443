// Counts what a warp's instructions would cost, from its threads' records of what each did alone.
//
// The lanes are replayed together, the earliest in the code first. In structured code that reunites them
// where a GPU would, so those that come to one place together are one instruction.
#pragma once
#include "fibers.h"
#include "habits.h"

static void record(const Event& event) {
  if (launch->habits && ++current->spent > launch->thread_budget) {
    launch->was_cut = true;
    wait_for(finished);
  }
  ++launch->spent;
  append(current->events, current->event_count, current->event_room, event);
}

static i64& counter(u32 line, int region, Counter which) {
  return launch->counters[(line * (launch->region_count + 1) + region + 1) * counter_count + which];
}

// The different units of memory that some accesses touch.
struct Units {
  u64 numbers[most_lanes * 8];
  int count = 0;

  void add(const Event& event, u64 unit) {
    for (u64 number = event.address / unit; number * unit < event.address + event.size; ++number) {
      int place = count - 1;
      while (place >= 0 && numbers[place] != number) --place;
      if (place < 0 && count < most_lanes * 8) numbers[count++] = number;
    }
  }
};

// One pass serves as many lanes as the banks have bytes for, and each bank gives one word in it.
static i64 extra_passes(const Event* const* lanes, int size, bool is_crossed) {
  const int together = size <= 4 ? launch->banks : size > launch->banks * 4 ? 1 : launch->banks * 4 / size;
  i64 extra = 0;
  for (int first = 0; first < launch->warp_size; first += together) {
    Units words;
    for (int n = first; n < first + together && n < launch->warp_size; ++n) {
      const int lane = is_crossed && n & 4 ? n ^ 16 : n;
      if (lanes[lane]) words.add(*lanes[lane], 4);
    }
    int by_bank[most_lanes] = {}, most = 1;
    for (int n = 0; n < words.count; ++n) {
      const int ways = ++by_bank[words.numbers[n] % launch->banks];
      most = ways > most ? ways : most;
    }
    extra += most - 1;
  }
  return extra;
}

static void count_access(const Event* const* lanes, const Event& first) {
  const u32 line = first.site.line;
  if (launch->regions[first.region].space == shared) {
    const bool is_crossed = launch->crosses_wide_reads && first.size == 16 && first.access == read;
    const i64 extra = extra_passes(lanes, first.size, is_crossed);
    counter(line, first.region, bank_conflicts) += extra;
    if (launch->habits) note_habit(lanes, first, extra);
    return;
  }
  Units sectors;
  for (int lane = 0; lane < launch->warp_size; ++lane) {
    if (!lanes[lane]) continue;
    counter(line, first.region, requested_bytes) += lanes[lane]->size;
    sectors.add(*lanes[lane], launch->sector_bytes);
  }
  if (first.access != write) counter(line, first.region, load_bytes) += sectors.count * launch->sector_bytes;
  if (first.access != read) counter(line, first.region, store_bytes) += sectors.count * launch->sector_bytes;
  if (launch->habits) note_habit(lanes, first, sectors.count * launch->sector_bytes);
}

// A basic block begins with the call that records it.
constexpr u32 call_bytes = 5;

static void count_branch(const Event* const* lanes, const Thread* warp, const Event& block) {
  constexpr u32 nowhere = ~0u;
  u32 lowest = nowhere, highest = 0, following = nowhere;
  for (int lane = 0; lane < launch->warp_size; ++lane) {
    if (!lanes[lane]) continue;
    const Event *next = lanes[lane] + 1, *end = warp[lane].events + warp[lane].event_count;
    while (next < end && next->region >= 0) ++next;
    const u32 offset = next < end ? next->site.offset : nowhere;
    lowest = offset < lowest ? offset : lowest;
    highest = offset > highest ? offset : highest;
    if (offset > block.site.offset && offset < following) following = offset;
  }
  if (lowest == highest) return;
  // The branch is what comes just before the nearest block that it falls into.
  const u32 line = following == nowhere ? 0 : launch->lines[following - call_bytes];
  ++counter(line ? line : block.site.line, -1, divergent_branches);
}

static void replay(Thread* warp, int width) {
  i64 places[most_lanes] = {};
  int entered = 0;  // the lanes in the latest basic block
  u32 parted_line = 0;
  for (int lane = 0; lane < width; ++lane) entered += warp[lane].event_count > 0;
  for (;;) {
    const Event* first = nullptr;
    for (int lane = 0; lane < width; ++lane) {
      if (places[lane] == warp[lane].event_count) continue;
      const Event& event = warp[lane].events[places[lane]];
      if (!first || event.site.offset < first->site.offset) first = &event;
    }
    if (!first) break;
    const Event* lanes[most_lanes] = {};
    int present = 0;
    for (int lane = 0; lane < width; ++lane) {
      if (places[lane] == warp[lane].event_count) continue;
      const Event& event = warp[lane].events[places[lane]];
      if (event.site.offset == first->site.offset && event.region == first->region) {
        lanes[lane] = &event;
        ++places[lane], ++present;
      }
    }
    if (first->region < 0) {
      count_branch(lanes, warp, *first);
      entered = present, parted_line = 0;
      continue;
    }
    count_access(lanes, *first);
    // No select can guard an access, so a `?:`, `&&` or `||` that does is a branch.
    if (present < entered && !first->is_predicated && first->site.line != parted_line) {
      parted_line = first->site.line;
      ++counter(parted_line, -1, divergent_branches);
    }
  }
  for (int lane = 0; lane < width; ++lane) warp[lane].event_count = 0;
}

// Of this thread of the process: another may be loading a module, whose initializer is instrumented too.
static __thread bool is_counting;

// A block that begins inside a statement belongs to `?:`, `&&` or `||`, which a GPU runs as a select.
extern "C" void __sanitizer_cov_trace_pc() {
  if (steps_left && --steps_left == 0) sim_switch(&current->stack_pointer, scheduler);
  if (!is_counting) return;
  const u32 offset = reinterpret_cast<u64>(__builtin_return_address(0)) - 1 - launch->code_begin;
  const u32 line = launch->lines[offset];
  if (line && launch->lines[offset - call_bytes] != line) record({0, {offset, line}, -1});
}
