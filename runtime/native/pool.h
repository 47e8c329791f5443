// The process's thread pool.
//
// Each thread has a seat, and the caller takes seat 0. The caller deals a contiguous share of the blocks
// to each seat and invites its worker. A thread that runs out steals the far half of another's share.
// At the end the caller withdraws the invitations that nobody took up, so it waits only for threads
// that are at work.
#pragma once
#include "system.h"

namespace pool {

constexpr int max_threads = 1024;
constexpr long long max_blocks = 1 << 30;  // of one job, so that a share fits one atomic word
constexpr long long spin_nanoseconds = 100000;
constexpr Size stack_bytes = 16 << 20;

struct Job {
  void (*run)(void* context, long long block, int worker);
  void* context;
  int threads;
  void (*attend)();  // if given, the caller runs it whenever it is woken while it waits for the workers
};

struct Share {
  unsigned first, stop;

  Share(unsigned first, unsigned stop) : first(first), stop(stop) {}
  Share(unsigned long long word) : first(word >> 32), stop(static_cast<unsigned>(word)) {}
  operator unsigned long long() const { return static_cast<unsigned long long>(first) << 32 | stop; }
  bool empty() const { return first == stop; }
};

enum State { idle, invited, working };

struct alignas(128) Seat {
  Atomic<unsigned long long> share;
  alignas(128) Atomic<int> state;
  Atomic<int> asleep;
  Opaque mutex, alarm;
};

// Set once by `dslc_configure`. The first `cores` threads keep to one CPU of each physical core.
static int wanted_threads = 1, cores;
static CpuSet first_siblings;

static Atomic<int> taken;  // by the one caller that may touch what follows
static int started_threads;
static Job job;
static Seat seats[max_threads];

static Atomic<int> locked;  // the one lock that kernels can take

// Spins for a moment, since the next launch often follows at once, and then sleeps on the seat `own`.
static void await(Seat& own, const Atomic<int>& state, State expected, void (*attend)() = nullptr) {
  const long long deadline = nanoseconds() + spin_nanoseconds;
  for (int spins = 1; spins % 32 != 0 || nanoseconds() < deadline; ++spins) {
    if (state.load() == expected) return;
    relax();
  }
  pthread_mutex_lock(&own.mutex);
  own.asleep.store(true);
  while (state.load() != expected) {
    pthread_cond_wait(&own.alarm, &own.mutex);
    if (!attend) continue;
    pthread_mutex_unlock(&own.mutex);
    attend();
    pthread_mutex_lock(&own.mutex);
  }
  own.asleep.store(false);
  pthread_mutex_unlock(&own.mutex);
}

static void wake(Seat& seat) {
  if (!seat.asleep.load()) return;
  // Once we have held the mutex, the sleeper is waiting on its alarm or has seen the change.
  pthread_mutex_lock(&seat.mutex);
  pthread_mutex_unlock(&seat.mutex);
  pthread_cond_signal(&seat.alarm);
}

static bool steal(int thief) {
  for (int distance = 1; distance < job.threads; ++distance) {
    Seat& victim = seats[(thief + distance) % job.threads];
    for (Share share = victim.share.load(); !share.empty(); share = victim.share.load()) {
      const unsigned middle = share.first + (share.stop - share.first) / 2;
      if (victim.share.replace(share, Share(share.first, middle))) {
        seats[thief].share.store(Share(middle, share.stop));
        return true;
      }
    }
  }
  return false;
}

static void work(int worker) {
  // Waking takes a system call, so the threads wake one another along a binary tree.
  for (int child = 2 * worker + 1; child < least(2 * worker + 3, job.threads); ++child) wake(seats[child]);
  Seat& seat = seats[worker];
  do {
    for (Share share = seat.share.load(); !share.empty(); share = seat.share.load()) {
      if (seat.share.replace(share, Share(share.first + 1, share.stop))) {
        job.run(job.context, share.first, worker);
      }
    }
  } while (steal(worker));
}

// Narrows this thread's CPUs to the first, or else the later, siblings. No thread is pinned to one CPU,
// where it could be stuck behind the caller or another process.
static void choose_cpus(int worker) {
#ifdef __linux__
  CpuSet cpus = {};
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return;
  for (int word = 0; word < CpuSet::words; ++word) {
    cpus.bits[word] &= worker < cores ? first_siblings.bits[word] : ~first_siblings.bits[word];
  }
  sched_setaffinity(0, sizeof cpus, &cpus);  // an empty set is refused, and changes nothing
#endif
}

static void* serve(void* own) {
  Seat& seat = *static_cast<Seat*>(own);
  const int worker = &seat - seats;
  choose_cpus(worker);
  for (;;) {
    await(seat, seat.state, invited);
    if (!seat.state.replace(invited, working)) continue;
    work(worker);
    seat.state.store(idle);
    wake(seats[0]);
  }
}

static void prepare(Seat& seat) {
  seat.state.store(idle);
  seat.asleep.store(false);
  pthread_mutex_init(&seat.mutex, nullptr);
  pthread_cond_init(&seat.alarm, nullptr);
}

// Makes do with fewer threads if the system refuses one.
static void start() {
  prepare(seats[0]);
  for (started_threads = 1; started_threads < wanted_threads; ++started_threads) {
    prepare(seats[started_threads]);
    if (!start_thread(serve, &seats[started_threads], stack_bytes)) break;
  }
}

// Runs blocks 0 to `blocks` on at most `wanted.threads` threads, or returns false if the pool is in use.
static bool try_run(Job wanted, long long blocks) {
  if (!taken.replace(false, true)) return false;
  if (started_threads == 0) start();
  job = wanted;
  job.threads = least<long long>(least(wanted.threads, started_threads), blocks);
  for (int n = 0; n < job.threads; ++n) {
    seats[n].share.store(Share(blocks * n / job.threads, blocks * (n + 1) / job.threads));
  }
  // Children before parents, so that a parent never wakes one that is not yet invited.
  for (int n = job.threads - 1; n > 0; --n) seats[n].state.store(invited);
  work(0);
  for (int n = 1; n < job.threads; ++n) {
    if (!seats[n].state.replace(invited, idle)) await(seats[0], seats[n].state, idle, wanted.attend);
  }
  taken.store(false);
  return true;
}

}  // namespace pool

// Called before any launch, and again in the child of a fork, which has inherited no threads.
extern "C" void dslc_configure(int threads, const int* first_siblings, int cores) {
  pool::wanted_threads = least(threads, pool::max_threads);
  pool::cores = cores;
  pool::first_siblings = {};
  for (int n = 0; n < cores; ++n) {
    const int cpu = first_siblings[n];
    if (cpu / 64 < CpuSet::words) pool::first_siblings.bits[cpu / 64] |= 1ULL << cpu % 64;
  }
  // A signal handler may have forked inside a launch, which must not wait for threads that are gone.
  for (int n = 0; n < pool::started_threads; ++n) pool::prepare(pool::seats[n]);
  pool::started_threads = 0;
  pool::locked.store(false);
  pool::taken.store(false);
}
