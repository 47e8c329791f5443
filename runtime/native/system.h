// What we use of the C library, declared by hand: a machine needs no headers, and compiling is quick.
#pragma once

typedef decltype(sizeof(0)) Size;

// Room for a pthread mutex, condition or attribute, or for a signal set, on every system.
struct alignas(16) Opaque {
  char bytes[128];
};

struct Timespec {
  long seconds, nanoseconds;
};

struct CpuSet {
  static constexpr int words = 64;
  unsigned long long bits[words];
};

struct alignas(16) JumpBuffer {
  void* words[64];
};

// For SA_SIGINFO | SA_RESTART | SA_NODEFER.
struct SignalAction {
  void (*handler)(int, void* details, void* context);
#ifdef __APPLE__
  unsigned mask = 0;
  int flags = 0x40 | 0x2 | 0x10;
#else
  char mask[128] = {};
  int flags = 0x4 | 0x10000000 | 0x40000000;
  void* restorer = nullptr;
#endif

  bool is_unclaimed() const { return reinterpret_cast<Size>(handler) <= 1; }  // SIG_DFL or SIG_IGN
};

#ifdef __APPLE__
constexpr int monotonic_clock = 6, unblock_signals = 2, set_signal_mask = 3, urgent_signal = 16;
typedef unsigned long ThreadKey;
#else
constexpr int monotonic_clock = 1, unblock_signals = 1, set_signal_mask = 2, urgent_signal = 23;
constexpr int advise_huge_pages = 14;
typedef unsigned ThreadKey;
#endif

extern "C" {
void* realloc(void*, Size);
void free(void*);
void* malloc(Size);
int posix_memalign(void**, Size alignment, Size);
int madvise(void*, Size, int advice);
int clock_gettime(int clock, Timespec*);
int sched_getaffinity(int process, Size, CpuSet*);
int sched_setaffinity(int process, Size, const CpuSet*);
int sched_yield();
int nanosleep(const Timespec*, Timespec* left);
__attribute__((returns_twice)) int _setjmp(void*);
__attribute__((noreturn)) void _longjmp(void*, int);
int sigaction(int, const SignalAction*, SignalAction* old);
int sigemptyset(Opaque*);
int sigaddset(Opaque*, int);
int sigfillset(Opaque*);
void* pthread_self();
int pthread_kill(void* thread, int signal);
int pthread_key_create(ThreadKey*, void (*destructor)(void*));
void* pthread_getspecific(ThreadKey);
int pthread_setspecific(ThreadKey, const void*);
int pthread_sigmask(int how, const Opaque* mask, Opaque* old);
int pthread_attr_init(Opaque*);
int pthread_attr_setstacksize(Opaque*, Size);
int pthread_attr_destroy(Opaque*);
int pthread_create(void** thread, const Opaque* attributes, void* (*run)(void*), void* argument);
int pthread_mutex_init(Opaque*, const Opaque*);
int pthread_mutex_lock(Opaque*);
int pthread_mutex_unlock(Opaque*);
int pthread_cond_init(Opaque*, const Opaque*);
int pthread_cond_wait(Opaque* condition, Opaque* mutex);
int pthread_cond_signal(Opaque*);
}

// GCC's own pair is quicker than the C library's. clang lacks it on Arm.
#ifdef __clang__
#define SET_JUMP(buffer) _setjmp((buffer).words)
[[noreturn]] inline void jump(JumpBuffer& buffer) { _longjmp(buffer.words, 1); }
#else
#define SET_JUMP(buffer) __builtin_setjmp((buffer).words)
[[noreturn, gnu::noinline]] inline void jump(JumpBuffer& buffer) { __builtin_longjmp(buffer.words, 1); }
#endif

// A sequentially consistent variable.
template <class T>
struct Atomic {
  T value;

  T load() const { return __atomic_load_n(&value, __ATOMIC_SEQ_CST); }
  void store(T next) { __atomic_store_n(&value, next, __ATOMIC_SEQ_CST); }
  bool replace(T old, T next) {
    return __atomic_compare_exchange_n(&value, &old, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }
};

template <class T>
T least(T a, T b) {
  return a < b ? a : b;
}

inline long long nanoseconds() {
  Timespec now;
  clock_gettime(monotonic_clock, &now);
  return now.seconds * 1000000000LL + now.nanoseconds;
}

// False if the system refuses. Signals are for Python's threads, so this one inherits a full mask.
inline bool start_thread(void* (*run)(void*), void* argument, Size stack_bytes) {
  Opaque attributes, all_signals, old_signals;
  void* thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  sigfillset(&all_signals);
  pthread_sigmask(set_signal_mask, &all_signals, &old_signals);
  const bool started = pthread_create(&thread, &attributes, run, argument) == 0;
  pthread_sigmask(set_signal_mask, &old_signals, nullptr);
  pthread_attr_destroy(&attributes);
  return started;
}

// For a signal's handler, which may start with the default rounding and subnormals in place of the thread's.
inline void restore_float_modes([[maybe_unused]] void* context) {
#if defined(__x86_64__) && defined(__linux__)
  const unsigned* saved = static_cast<unsigned**>(context)[28];  // uc_mcontext.fpregs
  if (saved) __builtin_ia32_ldmxcsr(saved[6]);
#endif
}

// Tells the processor that this thread is only waiting.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}
