// histogram(values: u8[:], counts: i32[:]), from histogram.py

typedef unsigned long long Word;
enum Status { status_done, status_guard_failed, status_fault };
struct Runtime {
  int workers;
  volatile int failed;
  void (*launch)(Runtime*, long long blocks,
      void (*run)(void* closure, long long block, int worker), void* closure);
  void* (*allocate)(Runtime*, long long bytes);
  void (*release)(Runtime*, void* memory);
  void (*fault)(Runtime*, int site, const Word* values, int count);
  void (*print)(Runtime*, int site, const Word* values, int count);
  void (*lock)(Runtime*, void* element);
  void (*unlock)(Runtime*, void* element);
};

typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long long u64;
typedef double f64;

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline i64 wrapping_mul_i64(i64 a, i64 b) {
  return i64(u64(a) * u64(b));
}

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline i32 wrapping_add_i32(i32 a, i32 b) {
  return i32(u32(a) + u32(b));
}

static inline f64 min_f64(f64 a, f64 b) {
  return b < a ? b : a;
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

// A share in memory from the runtime. The last share to go releases it.
struct Allocation {
  Runtime* runtime = nullptr;
  void* data = nullptr;
  i64* shares = nullptr;  // kept behind the data

  Allocation() = default;
  Allocation(Runtime* from, i64 count, i64 size) : runtime(from) {
    const i64 bytes = count < (1LL << 58) ? (count * size + 7) & -8 : 1LL << 62;
    data = runtime->allocate(runtime, bytes + 8);
    if (data) *(shares = (i64*)((char*)data + bytes)) = 1;
  }
  Allocation(const Allocation& other) { *this = other; }
  ~Allocation() { drop(); }
  void operator=(const Allocation& other) {
    other.keep();
    drop();
    runtime = other.runtime;
    data = other.data;
    shares = other.shares;
  }
  void keep() const {
    if (shares) ++*shares;
  }
  void drop() const {
    if (shares && --*shares == 0) runtime->release(runtime, data);
  }
};

template <class Body>
static void launch(Runtime* runtime, i64 blocks, Body body) {
  const auto run = [](void* closure, i64 block, int worker) { (*(Body*)closure)(block, worker); };
  if (blocks == 1) body(0, 0);
  if (blocks > 1) runtime->launch(runtime, blocks, run, &body);
}

// The addresses between which an array lies.
struct Span {
  u64 begin, end;
};

static inline bool overlap(Span a, Span b) {
  return (a.begin > b.begin ? a.begin : b.begin) < (a.end < b.end ? a.end : b.end);
}

__attribute__((noinline))
static void histogram_share(i64 block_idx, i64 worker_idx, const u8* __restrict__ values,
    i32* __restrict__ counts, i32* __restrict__ counts_copies, i64 values_len, i64 counts_len,
    i64 share_size) {
  i32* my_counts = nullptr;
  i64 my_counts_offset = 0;
  if (worker_idx == 0) {
    my_counts = counts;
    my_counts_offset = 0;
  } else {
    my_counts = counts_copies;
    my_counts_offset = wrapping_mul_i64(wrapping_sub_i64(worker_idx, 1), counts_len);
  }
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, values_len);
  #pragma GCC unroll 8
  for (i64 i = begin; i < end; ++i) {
    const u8 values_item = values[i];
    my_counts[my_counts_offset + i64(values_item)] =
        wrapping_add_i32(my_counts[my_counts_offset + i64(values_item)], 1);
  }
}

__attribute__((noinline))
static void histogram_share2_atomic(i64 block_idx, const u8* __restrict__ values,
    i32* __restrict__ counts, i64 values_len, i64 share_size) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, values_len);
  #pragma GCC unroll 8
  for (i64 i = begin; i < end; ++i) {
    __atomic_fetch_add(counts + values[i], 1, __ATOMIC_RELAXED);
  }
}

static void histogram(Runtime* runtime, const u8* __restrict__ values, i64 values_len,
    i32* __restrict__ counts, i64 counts_len) {
  const f64 values_len_f64_ = f64(values_len);
  const f64 work = values_len_f64_ * 6.0;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 greatest = max_i64(values_len, 1);
  const i64 share_size = (greatest - 1) / shares_wanted + 1;
  const i64 shares = (values_len + (share_size - 1)) / share_size;
  const bool condition = shares <= 1;
  const i64 copies = condition ? 0 : wrapping_sub_i64(i64(runtime->workers), 1);
  if (condition || f64(counts_len) * f64(i64(runtime->workers)) * 8.0 <= work) {
    const Allocation counts_copies_memory(runtime, wrapping_mul_i64(copies, counts_len),
        sizeof(i32));
    i32* const counts_copies = (i32*)counts_copies_memory.data;
    if (!counts_copies) return;
    for (i64 copy = 0; copy < copies; ++copy) {
      for (i64 k0 = 0; k0 < counts_len; ++k0) {
        counts_copies[copy * counts_len + k0] = 0;
      }
    }
    launch(runtime, shares, [=](i64 block, int worker) {
      histogram_share(block, worker, values, counts, counts_copies, values_len, counts_len,
          share_size);
    });
    for (i64 copy = 0; copy < copies; ++copy) {
      for (i64 k0 = 0; k0 < counts_len; ++k0) {
        counts[k0] = wrapping_add_i32(counts[k0], counts_copies[copy * counts_len + k0]);
      }
    }
  } else {
    const f64 work_2 = values_len_f64_ * 3.0;
    const i64 shares_wanted_2 = max_i64(i64(min_f64(256.0,
                min_f64(work_2 * 3.0517578125e-05 + 0.5, work_2 * 7.62939453125e-06 + 8.0))) *
            2,
        1);
    const i64 share_size_2 = (greatest - 1) / shares_wanted_2 + 1;
    const i64 shares_2 = (values_len + (share_size_2 - 1)) / share_size_2;
    launch(runtime, shares_2, [=](i64 block, int) {
      histogram_share2_atomic(block, values, counts, values_len, share_size_2);
    });
  }
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const u8* values = (const u8*)arguments[0];
  const i64 values_len = i64(arguments[1]);
  i32* counts = (i32*)arguments[3];
  const i64 counts_len = i64(arguments[4]);
  if (values_len >= 1 << 30) return status_guard_failed;
  if (counts_len >= 1 << 30) return status_guard_failed;
  const Span values_span = {u64(values), u64(values + values_len)};
  const Span counts_span = {u64(counts), u64(counts + counts_len)};
  if (overlap(values_span, counts_span)) return status_guard_failed;
  if (256 > counts_len) return status_guard_failed;
  histogram(runtime, values, values_len, counts, counts_len);
  return runtime->failed ? status_fault : status_done;
}
