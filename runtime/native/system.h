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

#ifdef __APPLE__
constexpr int monotonic_clock = 6, set_signal_mask = 3;
#else
constexpr int monotonic_clock = 1, set_signal_mask = 2, advise_huge_pages = 14;
#endif

extern "C" {
void* realloc(void*, Size);
void free(void*);
void* malloc(Size);
int madvise(void*, Size, int advice);
int clock_gettime(int clock, Timespec*);
int sched_getaffinity(int process, Size, CpuSet*);
int sched_setaffinity(int process, Size, const CpuSet*);
int sched_yield();
int sigfillset(Opaque*);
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

// Tells the processor that this thread is only waiting.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}
