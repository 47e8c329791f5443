// Lets Python's signal handlers run during a long call on the main thread, and ends the call if one raises.
//
// Kernels never poll. A watchdog thread sees that one call has lasted a whole tick, and nudges the main thread
// with a signal of our own. A kernel's code holds no lock, so from there the nudge's handler may do anything:
// run Python, return to the kernel, or jump out of it. A thread that is inside a service acts as it leaves.
//
// We never touch SIGINT's handler, so whatever Python has installed at the time is what runs.
#pragma once
#include "python.h"
#include "services.h"

namespace interrupts {

constexpr Timespec tick = {0, 100000000};
constexpr Size watchdog_stack_bytes = 256 << 10;
constexpr long long before_every_turn = -1;

struct Call : services::Call {
  void* released_thread = nullptr;  // Python's state, while the GIL is dropped
  bool is_launching = false;

  bool was_interrupted() const { return failed_turn.load() == before_every_turn; }
};

// One thread's run of the plan or of a block, which it can abandon.
struct Frame {
  Call& call;
  long long turn;
  Frame* outer;
  memory::Block* allocations;  // a block's arrays never outlive it, so only this thread knows them
  volatile bool in_kernel;
  JumpBuffer exit;

  Frame(Call& call, long long turn, Frame* outer)
      : call(call), turn(turn), outer(outer), allocations(nullptr), in_kernel(false) {}
  bool is_moot() const { return turn > call.failed_turn.load(); }
};

// A thread that has run part of such a call. Threads find their own by `key`, which a signal's handler may read.
struct alignas(128) Strand {
  Atomic<void*> thread;
  Frame* volatile frame;
};

static Strand strands[pool::max_threads];  // by worker
static Strand& main_strand = strands[0];
static ThreadKey key;

static void* main_thread;
static void* watched_thread;  // the same, once it has a watchdog
static volatile unsigned calls, forks;
static volatile bool is_due;

static Strand* own_strand() { return static_cast<Strand*>(pthread_getspecific(key)); }

static inline Strand& strand_in(Runtime* runtime) {
  return static_cast<Call*>(runtime)->is_launching ? *own_strand() : main_strand;
}

static void on_nudge(int, void*, void* context);

// Hardly any program uses this signal. If this one does, calls stop only between blocks.
static void nudge(Strand& strand) {
  SignalAction action;
  if (!strand.frame || sigaction(urgent_signal, nullptr, &action) != 0) return;
  if (action.is_unclaimed()) {
    action = {on_nudge};
    sigaction(urgent_signal, &action, nullptr);
  } else if (action.handler != on_nudge) {
    return;
  }
  pthread_kill(strand.thread.load(), urgent_signal);
}

static bool handlers_raise(Call& call) {
  const long long turn = services::turn;  // a handler may call a kernel
  const unsigned forks_before = forks;
  if (call.released_thread) PyEval_RestoreThread(call.released_thread);
  bool raised = PyErr_CheckSignals() != 0;
  if (!raised && forks != forks_before && call.is_launching) {
    PyErr_SetString(PyExc_RuntimeError, "a signal handler forked in a parallel loop, which this child cannot finish");
    raised = true;
  }
  if (call.released_thread) PyEval_SaveThread();
  services::turn = turn;
  return raised;
}

// For the main thread, outside the kernel's code.
[[gnu::noinline]] static void attend() {
  if (!is_due) return;
  is_due = false;
  Call& call = main_strand.frame->call;
  if (!call.was_interrupted() && handlers_raise(call)) {
    call.failed_turn.store(before_every_turn);
    __atomic_store_n(&call.failed, true, __ATOMIC_SEQ_CST);
  }
  // After a fault too: Python would never have come to a later block, which may be endless.
  for (int worker = 1; call.failed && worker < call.workers; ++worker) nudge(strands[worker]);
}

static inline Frame& leave_kernel(Strand& strand) {
  Frame& frame = *strand.frame;
  frame.in_kernel = false;
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return frame;
}

// It looks after setting `in_kernel`, so that no nudge is lost.
static inline bool try_entering(Strand& strand) {
  Frame& frame = *strand.frame;
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  frame.in_kernel = true;
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return !frame.is_moot() && !(is_due && &strand == &main_strand);
}

// Does not return if the frame must end.
static inline void enter_kernel(Strand& strand) {
  while (!try_entering(strand)) {
    Frame& frame = leave_kernel(strand);
    if (frame.is_moot()) jump(frame.exit);
    attend();
  }
}

static void on_nudge(int, void*, void* context) {
  Strand* strand = own_strand();
  if (!strand || !strand->frame || !strand->frame->in_kernel) return;
  leave_kernel(*strand);
  restore_float_modes(context);
  enter_kernel(*strand);
}

static void release_all(Frame& frame) {
  while (memory::Block* block = frame.allocations) {
    frame.allocations = block->next;
    memory::release(memory::data_of(block));
  }
}

// While this lives, the thread is in a service.
struct Service {
  Strand& strand;
  Frame& frame;

  explicit Service(Runtime* runtime) : strand(strand_in(runtime)), frame(leave_kernel(strand)) {}
  [[gnu::always_inline]] ~Service() { enter_kernel(strand); }
};

struct Launch {
  Call& call;
  void (*run)(void* closure, long long block, int worker);
  void* closure;
};

static bool enlist(Strand& strand) {
  if (pthread_setspecific(key, &strand) != 0) return false;
  strand.thread.store(pthread_self());
  Opaque signals;
  sigemptyset(&signals);
  sigaddset(&signals, urgent_signal);
  pthread_sigmask(unblock_signals, &signals, nullptr);
  return true;
}

static void run_block(void* context, long long block, int worker) {
  const Launch& launch = *static_cast<Launch*>(context);
  Strand& strand = strands[worker];
  if (!strand.thread.load() && !enlist(strand)) return services::run_out_of_memory(launch.call, services::lack_worker);
  Frame frame(launch.call, services::turn, strand.frame);
  __atomic_store_n(&strand.frame, &frame, __ATOMIC_RELEASE);
  if (SET_JUMP(frame.exit) == 0) {
    enter_kernel(strand);
    launch.run(launch.closure, block, worker);
    leave_kernel(strand);
  } else {
    release_all(frame);
  }
  strand.frame = frame.outer;
}

static void launch(Runtime* runtime, long long blocks, void (*run)(void*, long long, int), void* closure) {
  const Service service(runtime);
  Launch launch = {service.frame.call, run, closure};
  launch.call.is_launching = true;
  services::launch_attending(runtime, blocks, run_block, &launch, attend);
  launch.call.is_launching = false;
}

[[gnu::flatten]] static void* allocate(Runtime* runtime, long long bytes) {
  const Service service(runtime);
  void* data = services::allocate(runtime, bytes);
  if (data) {
    memory::block_of(data)->next = service.frame.allocations;
    service.frame.allocations = memory::block_of(data);
  }
  return data;
}

static void release(Runtime* runtime, void* data) {
  const Service service(runtime);
  memory::Block** link = &service.frame.allocations;
  while (*link != memory::block_of(data)) link = &(*link)->next;
  *link = (*link)->next;
  memory::release(data);
}

static void fault(Runtime* runtime, int site, const Word* values, int count) {
  const Service service(runtime);
  services::fault(runtime, site, values, count);
}

static void print(Runtime* runtime, int site, const Word* values, int count) {
  const Service service(runtime);
  services::print(runtime, site, values, count);
}

// All that lies between these two counts as one service.
static void lock(Runtime* runtime, void* element) {
  leave_kernel(strand_in(runtime));
  services::lock(runtime, element);
}

static void unlock(Runtime* runtime, void* element) {
  services::unlock(runtime, element);
  enter_kernel(strand_in(runtime));
}

static void* watch(void*) {
  for (unsigned seen = calls;;) {
    nanosleep(&tick, nullptr);
    if (seen == calls && main_strand.frame) {
      __atomic_store_n(&is_due, true, __ATOMIC_SEQ_CST);
      nudge(main_strand);
      pool::wake(pool::seats[0]);
    }
    seen = calls;
  }
}

// If the system refuses a thread, calls run to their end as they do on other threads.
static bool start_watching() {
  static const bool has_key = pthread_key_create(&key, nullptr) == 0;
  if (!has_key || !enlist(main_strand) || !start_thread(watch, nullptr, watchdog_stack_bytes)) main_thread = nullptr;
  watched_thread = main_thread;
  return watched_thread;
}

static int run(Call& call, int (*entry)(Runtime*, const Word*, Word*), const Word* arguments, Word* results) {
  void* const thread = pthread_self();
  if (thread != watched_thread && !(thread == main_thread && start_watching())) return entry(&call, arguments, results);
  call.launch = launch, call.allocate = allocate, call.release = release;
  call.fault = fault, call.print = print, call.lock = lock, call.unlock = unlock;
  Frame frame(call, 0, main_strand.frame);
  calls = calls + 1;
  __atomic_store_n(&main_strand.frame, &frame, __ATOMIC_RELEASE);
  if (SET_JUMP(frame.exit) != 0) {
    release_all(frame);
    main_strand.frame = frame.outer;
    return status_fault;
  }
  frame.in_kernel = true;
  const int status = entry(&call, arguments, results);
  leave_kernel(main_strand);
  main_strand.frame = frame.outer;
  return status;
}

}  // namespace interrupts

// Called before any call, and again in the child of a fork, where the thread that forked is the main one.
extern "C" void dslc_note_main_thread(void* thread) {
  using namespace interrupts;
  if (thread != main_thread) main_strand.frame = nullptr;  // or else a handler has forked, inside a call
  for (int worker = 1; worker < pool::max_threads; ++worker) {
    if (strands[worker].thread.load()) strands[worker].thread.store(nullptr), strands[worker].frame = nullptr;
  }
  main_thread = thread;
  watched_thread = nullptr;
  forks = forks + 1;
}
