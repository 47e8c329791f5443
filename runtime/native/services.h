// What one call of a kernel may ask of the runtime: the functions of cpu_abi.h.
#pragma once
#include "cpu_abi.h"
#include "memory.h"
#include "pool.h"

namespace services {

constexpr long long never = ~0ULL >> 1;

// A record in the journal, followed by its values: see journal.py.
enum Event : Word { event_print, event_fault };
struct Record {
  Word turn, event, site, count;
};

// The blocks of a call, and the stretches of host code between launches, are numbered in the order in
// which Python would run them. This is the number of the one that this thread is in.
static __thread long long turn;

// What there was no memory for: see cpu.py.
enum Lack { lack_none, lack_array, lack_journal, lack_worker };

struct Call : Runtime {
  Atomic<long long> failed_turn = {never};
  int lack = lack_none;
  Atomic<int> writing = {false};
  char* journal = nullptr;
  Size journal_bytes = 0, journal_capacity = 0;

  Call();
  ~Call() {
    if (journal) free(journal);
  }
};

struct Launch {
  Call& call;
  void (*run)(void* closure, long long block, int worker);
  void* closure;
  long long first_turn;
  long long first_block;  // of those given to the pool
};

static void run_block(void* context, long long offset, int worker) {
  const Launch& launch = *static_cast<Launch*>(context);
  const long long block = launch.first_block + offset;
  turn = launch.first_turn + block;
  if (turn < launch.call.failed_turn.load()) launch.run(launch.closure, block, worker);
}

// While another Python thread has the pool, this one works through its blocks alone.
static void launch_attending(Runtime* runtime, long long blocks, void (*run)(void*, long long, int), void* closure,
                             void (*attend)()) {
  Launch launch = {*static_cast<Call*>(runtime), run, closure, turn + 1, 0};
  while (launch.first_block < blocks && !runtime->failed) {
    const long long count = least(blocks - launch.first_block, pool::max_blocks);
    if (count > 1 && runtime->workers > 1 && pool::try_run({run_block, &launch, runtime->workers, attend}, count)) {
      launch.first_block += count;
    } else {
      run_block(&launch, 0, 0);
      launch.first_block += 1;
    }
  }
  turn = launch.first_turn + launch.first_block;
}

static void launch(Runtime* runtime, long long blocks, void (*run)(void*, long long, int), void* closure) {
  launch_attending(runtime, blocks, run, closure, nullptr);
}

static void fail(Call& call) {
  long long earliest;
  do {
    earliest = call.failed_turn.load();
  } while (turn < earliest && !call.failed_turn.replace(earliest, turn));
  __atomic_store_n(&call.failed, true, __ATOMIC_SEQ_CST);
}

static void run_out_of_memory(Call& call, Lack lack) {
  __atomic_store_n(&call.lack, lack, __ATOMIC_SEQ_CST);
  fail(call);
}

static void* allocate(Runtime* runtime, long long bytes) {
  void* data = memory::allocate(bytes);
  if (!data) run_out_of_memory(*static_cast<Call*>(runtime), lack_array);
  return data;
}

static void release(Runtime*, void* data) { memory::release(data); }

static bool append(Call& call, const void* data, Size bytes) {
  const Size needed = call.journal_bytes + bytes;
  if (needed > call.journal_capacity) {
    void* grown = realloc(call.journal, 2 * needed);
    if (!grown) return false;
    call.journal = static_cast<char*>(grown);
    call.journal_capacity = 2 * needed;
  }
  if (bytes) __builtin_memcpy(call.journal + call.journal_bytes, data, bytes);
  call.journal_bytes = needed;
  return true;
}

static void write(Call& call, Event event, int site, const Word* values, int count) {
  const Record record = {Word(turn), event, Word(site), Word(count)};
  while (!call.writing.replace(false, true)) sched_yield();
  const Size before = call.journal_bytes;
  if (!append(call, &record, sizeof record) || !append(call, values, count * sizeof(Word))) {
    call.journal_bytes = before;
    run_out_of_memory(call, lack_journal);
  }
  call.writing.store(false);
}

static void fault(Runtime* runtime, int site, const Word* values, int count) {
  Call& call = *static_cast<Call*>(runtime);
  if (turn < call.failed_turn.load()) write(call, event_fault, site, values, count);
  fail(call);
}

static void print(Runtime* runtime, int site, const Word* values, int count) {
  Call& call = *static_cast<Call*>(runtime);
  if (__atomic_load_n(&call.lack, __ATOMIC_RELAXED) != lack_journal) write(call, event_print, site, values, count);
}

static void lock(Runtime*, void*) {
  while (!pool::locked.replace(false, true)) relax();
}

static void unlock(Runtime*, void*) { __atomic_store_n(&pool::locked.value, false, __ATOMIC_RELEASE); }

inline Call::Call()
    : Runtime{pool::wanted_threads, false,           services::launch, services::allocate, services::release,
              services::fault,      services::print, services::lock,   services::unlock} {
  turn = 0;
}

}  // namespace services
