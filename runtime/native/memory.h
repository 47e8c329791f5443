// The memory for a kernel's own arrays.
//
// The C library hands large blocks back to the system, and then each of their pages faults again in the next
// call, which can take longer than the kernel. So the last few are kept.
#pragma once
#include "system.h"

namespace memory {

constexpr long long huge_page_bytes = 2 << 20, header_bytes = 64;
constexpr long long least_kept_bytes = 64 << 10, most_kept_bytes = 64 << 20;
constexpr int most_kept_blocks = 16;

struct Block {
  long long bytes;  // that follow the header
  void* start;      // as the C library gave it
  Block* next;      // for a list that its user keeps
};

static void* data_of(Block* block) { return reinterpret_cast<char*>(block) + header_bytes; }
static Block* block_of(void* data) { return reinterpret_cast<Block*>(static_cast<char*>(data) - header_bytes); }

// Nobody waits for these: whoever finds them in use goes to the C library. So a fork can do no harm.
static Atomic<int> in_use;
static Block* kept[most_kept_blocks];  // oldest first
static int kept_blocks;
static long long kept_bytes;

static Block* take(int place) {
  Block* block = kept[place];
  for (--kept_blocks; place < kept_blocks; ++place) kept[place] = kept[place + 1];
  kept_bytes -= block->bytes;
  return block;
}

static Block* reuse(long long bytes) {
  if (bytes < least_kept_bytes || bytes > most_kept_bytes || !in_use.replace(false, true)) return nullptr;
  Block* found = nullptr;
  for (int place = kept_blocks - 1; place >= 0 && !found; --place) {
    if (bytes <= kept[place]->bytes && kept[place]->bytes <= bytes + bytes / 4) found = take(place);
  }
  in_use.store(false);
  return found;
}

// False if there was nothing to give.
[[gnu::cold, gnu::noinline]] static bool give_back() {
  if (!in_use.replace(false, true)) return false;
  const bool had_any = kept_blocks > 0;
  while (kept_blocks > 0) free(take(0)->start);
  in_use.store(false);
  return had_any;
}

// Aligns by hand, since `posix_memalign` passes by the C library's quick lists of small blocks.
static Block* obtain(long long bytes) {
  const bool huge = bytes >= 2 * huge_page_bytes;
  const long long alignment = huge ? huge_page_bytes : header_bytes;
  void* start = malloc(alignment + header_bytes + bytes);
  if (!start && give_back()) start = malloc(alignment + header_bytes + bytes);
  if (!start) return nullptr;
  Block* block = reinterpret_cast<Block*>((reinterpret_cast<Size>(start) + alignment - 1) & -alignment);
#ifdef __linux__
  if (huge) madvise(block, header_bytes + bytes, advise_huge_pages);
#endif
  *block = {bytes, start, nullptr};
  return block;
}

#ifdef __SANITIZE_ADDRESS__
// The sanitizer would see neither an overrun into the slack nor the use of a block that is kept.
static void* allocate(long long bytes) {
  void* start;
  if (bytes < 0 || bytes >= 1LL << 62 || posix_memalign(&start, header_bytes, header_bytes + bytes)) return nullptr;
  return data_of(static_cast<Block*>(start));
}

static void release(void* data) { free(block_of(data)); }
#else
// On a cache line, or null if there is none. Even an empty array has an address of its own.
static void* allocate(long long bytes) {
  if (bytes < 0 || bytes >= 1LL << 62) return nullptr;
  Block* block = reuse(bytes);
  if (!block) block = obtain(bytes);
  return block ? data_of(block) : nullptr;
}

static void release(void* data) {
  Block* block = block_of(data);
  if (block->bytes < least_kept_bytes || block->bytes > most_kept_bytes || !in_use.replace(false, true)) {
    return free(block->start);
  }
  while (kept_blocks == most_kept_blocks || kept_bytes + block->bytes > most_kept_bytes) free(take(0)->start);
  kept[kept_blocks++] = block;
  kept_bytes += block->bytes;
  in_use.store(false);
}
#endif

}  // namespace memory

extern "C" void dslc_release(void* data) { memory::release(data); }
