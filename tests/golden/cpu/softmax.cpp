// softmax(x: f32[:, :], out: f32[:, :]), from softmax.py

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
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef i32 boolx8 __attribute__((vector_size(32)));
typedef i32 i32x8 __attribute__((vector_size(32)));
typedef u32 u32x8 __attribute__((vector_size(32)));
typedef f32 f32x8 __attribute__((vector_size(32)));

// Streaming stores are weakly ordered, so a function that makes them waits for them as it ends.
struct StoreFence {
  ~StoreFence() { asm volatile("sfence" ::: "memory"); }
};

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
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

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline boolx8 isnan_f32x8(f32x8 x) {
  return x != x;
}

static inline f32x8 select_f32x8(boolx8 mask, f32x8 a, f32x8 b) {
  return mask < 0 ? a : b;
}

static inline f32x8 maximum_f32x8(f32x8 a, f32x8 b) {
  return select_f32x8((a > b) | isnan_f32x8(a), a, b);
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline f32 reduce_maximum_f32x8(f32x8 a) {
  a = maximum_f32x8(a, f32x8{a[4], a[5], a[6], a[7], a[0], a[1], a[2], a[3]});
  a = maximum_f32x8(a, f32x8{a[2], a[3], a[0], a[1], a[6], a[7], a[4], a[5]});
  a = maximum_f32x8(a, f32x8{a[1], a[0], a[3], a[2], a[5], a[4], a[7], a[6]});
  return a[0];
}

static inline bool isnan_f32(f32 x) {
  return x != x;
}

static inline f32 maximum_f32(f32 a, f32 b) {
  return a > b || isnan_f32(a) ? a : b;
}

static inline i64 wrapping_mul_i64(i64 a, i64 b) {
  return i64(u64(a) * u64(b));
}

__attribute__((always_inline))
static inline void prefetch(const void* p, i64 bytes_ahead, int lines) {
  #pragma GCC unroll 8
  for (int k = 0; k < lines; ++k) {
    __builtin_prefetch((const void*)(u64(p) + bytes_ahead + k * 64));
  }
}

static inline f32x8 max_f32x8(f32x8 a, f32x8 b) {
  f32x8 result;
  asm("vmaxps %2, %1, %0" : "=x"(result) : "x"(b), "x"(a));
  return result;
}

static inline f32x8 min_f32x8(f32x8 a, f32x8 b) {
  f32x8 result;
  asm("vminps %2, %1, %0" : "=x"(result) : "x"(b), "x"(a));
  return result;
}

static inline f32x8 fma_f32x8(f32x8 a, f32x8 b, f32x8 c) {
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#else
  return __builtin_ia32_vfmaddps256(a, b, c);
#endif
}

static inline f32x8 exp_f32x8(f32x8 x) {
  const f32x8 clamped = min_f32x8(max_f32x8(x, broadcast_f32x8(-158.0f)), broadcast_f32x8(158.0f));
  const f32x8 anchored =
      fma_f32x8(clamped, broadcast_f32x8(1.442695f), broadcast_f32x8(12583166.0f));
  const f32x8 n = anchored - 12583166.0f;
  const f32x8 r = fma_f32x8(n, broadcast_f32x8(-3.1946183e-05f),
      fma_f32x8(n, broadcast_f32x8(-0.69311523f), clamped));
  f32x8 exp_r = fma_f32x8(r, broadcast_f32x8(0.00831248f), broadcast_f32x8(0.041890547f));
  exp_r = fma_f32x8(exp_r, r, broadcast_f32x8(0.16667116f));
  exp_r = fma_f32x8(exp_r, r, broadcast_f32x8(0.49999228f));
  exp_r = fma_f32x8(exp_r, r, broadcast_f32x8(1.0f));
  exp_r = fma_f32x8(exp_r, r, broadcast_f32x8(1.0f));
  const u32x8 first = u32x8(anchored) >> 1;
  return exp_r * f32x8(first << 23) * f32x8((u32x8(anchored) - first) << 23);
}

static inline void store_f32x8(void* p, f32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

static inline f32 reduce_add_f32x8(f32x8 a) {
  a = a + f32x8{a[4], a[5], a[6], a[7], a[0], a[1], a[2], a[3]};
  a = a + f32x8{a[2], a[3], a[0], a[1], a[6], a[7], a[4], a[5]};
  a = a + f32x8{a[1], a[0], a[3], a[2], a[5], a[4], a[7], a[6]};
  return a[0];
}

static inline i64 wrapping_neg_i64(i64 a) {
  return i64(-u64(a));
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline void stream_f32x8(void* p, f32x8 value, bool bypass_caches) {
  if (!bypass_caches) return store_f32x8(p, value);
  asm("vmovntps %1, %0" : "=m"(*(char(*)[32])p) : "x"(value));
}

static inline f64 min_f64(f64 a, f64 b) {
  return b < a ? b : a;
}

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
static void softmax_share(Runtime* runtime, i64 block_idx, const f32* x, f32* out, i64 x_shape0,
    i64 x_shape1, i64 share_size, bool streams_out) {
  const StoreFence fence;
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, x_shape0);
  const Allocation e_memory(runtime, x_shape1, sizeof(f32));
  f32* const e = (f32*)e_memory.data;
  if (!e) return;
  for (i64 i = begin; i < end; ++i) {
    f32 greatest = -__builtin_inff();
    f32x8 greatest_lanes_0 = broadcast_f32x8(-__builtin_inff());
    f32x8 greatest_lanes_1 = broadcast_f32x8(-__builtin_inff());
    f32x8 greatest_lanes_2 = broadcast_f32x8(-__builtin_inff());
    f32x8 greatest_lanes_3 = broadcast_f32x8(-__builtin_inff());
    const i64 quotient = max_i64(x_shape1, 0) / 32;
    const i64 j_whole = quotient * 32;
    for (i64 j = 0; j < j_whole; j += 32) {
      greatest_lanes_0 = maximum_f32x8(greatest_lanes_0, load_f32x8(x + (i * x_shape1 + j)));
      greatest_lanes_1 = maximum_f32x8(greatest_lanes_1, load_f32x8(x + (i * x_shape1 + j + 8)));
      greatest_lanes_2 = maximum_f32x8(greatest_lanes_2, load_f32x8(x + (i * x_shape1 + j + 16)));
      greatest_lanes_3 = maximum_f32x8(greatest_lanes_3, load_f32x8(x + (i * x_shape1 + j + 24)));
    }
    for (i64 j = j_whole; j < x_shape1; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(x_shape1 - j, 8));
      greatest_lanes_0 = select_f32x8(inside,
          maximum_f32x8(greatest_lanes_0, masked_load_f32x8(x + (i * x_shape1 + j), inside)),
          greatest_lanes_0);
    }
    greatest = maximum_f32(greatest,
        reduce_maximum_f32x8(maximum_f32x8(maximum_f32x8(greatest_lanes_0, greatest_lanes_1),
            maximum_f32x8(greatest_lanes_2, greatest_lanes_3))));
    f32 total = 0.0f;
    f32x8 total_lanes_0 = broadcast_f32x8(-0.0f);
    f32x8 total_lanes_1 = broadcast_f32x8(-0.0f);
    f32x8 total_lanes_2 = broadcast_f32x8(-0.0f);
    f32x8 total_lanes_3 = broadcast_f32x8(-0.0f);
    const i64 j_whole_2 = quotient * 32;
    for (i64 j = 0; j < j_whole_2; j += 32) {
      const f32x8 greatest_lanes = broadcast_f32x8(greatest);
      prefetch(x + (i * x_shape1 + j),
          max_i64(wrapping_mul_i64(j_whole_2, 4) <= 0x10000 ? wrapping_mul_i64(j_whole_2, 4) : 4096,
              4096),
          2);
      const f32x8 exp_difference_0 = exp_f32x8(load_f32x8(x + (i * x_shape1 + j)) - greatest_lanes);
      const f32x8 exp_difference_1 =
          exp_f32x8(load_f32x8(x + (i * x_shape1 + j + 8)) - greatest_lanes);
      const f32x8 exp_difference_2 =
          exp_f32x8(load_f32x8(x + (i * x_shape1 + j + 16)) - greatest_lanes);
      const f32x8 exp_difference_3 =
          exp_f32x8(load_f32x8(x + (i * x_shape1 + j + 24)) - greatest_lanes);
      store_f32x8(e + j, exp_difference_0);
      store_f32x8(e + (j + 8), exp_difference_1);
      store_f32x8(e + (j + 16), exp_difference_2);
      store_f32x8(e + (j + 24), exp_difference_3);
      total_lanes_0 += exp_difference_0;
      total_lanes_1 += exp_difference_1;
      total_lanes_2 += exp_difference_2;
      total_lanes_3 += exp_difference_3;
    }
    for (i64 j = j_whole_2; j < x_shape1; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(x_shape1 - j, 8));
      const f32x8 exp_difference =
          exp_f32x8(masked_load_f32x8(x + (i * x_shape1 + j), inside) - greatest);
      masked_store_f32x8(e + j, exp_difference, inside);
      total_lanes_0 = select_f32x8(inside, total_lanes_0 + exp_difference, total_lanes_0);
    }
    total += reduce_add_f32x8(total_lanes_0 + total_lanes_1 + (total_lanes_2 + total_lanes_3));
    const bool streams = streams_out && x_shape1 >= 64;
    const i64 j_aligned = streams ? (wrapping_neg_i64(i64(out + i * x_shape1)) & 63) / 4 : 0;
    for (i64 j = 0; j < j_aligned; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(j_aligned - j, 8));
      masked_store_f32x8(out + (i * x_shape1 + j), masked_load_f32x8(e + j, inside) / total,
          inside);
    }
    const i64 j_whole_3 = j_aligned + max_i64(wrapping_sub_i64(x_shape1, j_aligned), 0) / 16 * 16;
    for (i64 j = j_aligned; j < j_whole_3; j += 16) {
      const f32x8 total_lanes = broadcast_f32x8(total);
      stream_f32x8(out + (i * x_shape1 + j), load_f32x8(e + j) / total_lanes, streams);
      stream_f32x8(out + (i * x_shape1 + j + 8), load_f32x8(e + (j + 8)) / total_lanes, streams);
    }
    for (i64 j = j_whole_3; j < x_shape1; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(x_shape1 - j, 8));
      masked_store_f32x8(out + (i * x_shape1 + j), masked_load_f32x8(e + j, inside) / total,
          inside);
    }
  }
}

static void softmax(Runtime* runtime, const f32* x, i64 x_shape0, i64 x_shape1, f32* out,
    i64 out_shape0, i64 out_shape1) {
  const bool streams_out = out_shape0 * out_shape1 > 0x400000 && i64(out) != i64(x);
  const f64 product = f64(max_i64(x_shape1, 0)) * 0.125;
  const f64 work = f64(x_shape0) * (product + product * 19.0 + product * 10.0 + 1.0);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = (max_i64(x_shape0, 1) - 1) / shares_wanted + 1;
  const i64 shares = (x_shape0 + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    softmax_share(runtime, block, x, out, x_shape0, x_shape1, share_size, streams_out);
  });
  if (runtime->failed) return;
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* x = (const f32*)arguments[0];
  const i64 x_shape0 = i64(arguments[1]);
  const i64 x_shape1 = i64(arguments[2]);
  f32* out = (f32*)arguments[5];
  const i64 out_shape0 = i64(arguments[6]);
  const i64 out_shape1 = i64(arguments[7]);
  if (((x_shape0 * x_shape1) | x_shape1 | x_shape0) >= 1 << 30) return status_guard_failed;
  if (((out_shape0 * out_shape1) | out_shape1 | out_shape0) >= 1 << 30) return status_guard_failed;
  if (out_shape1 != x_shape1) return status_guard_failed;
  const Span x_span = {u64(x), u64(x + x_shape0 * x_shape1)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1)};
  if (overlap(x_span, out_span) && (x != out || x_shape0 != out_shape0 || x_shape1 != out_shape1))
      return status_guard_failed;
  if (1 > x_shape1) return status_guard_failed;
  if (x_shape0 > out_shape0) return status_guard_failed;
  if (x_shape1 > 4096) return status_guard_failed;
  softmax(runtime, x, x_shape0, x_shape1, out, out_shape0, out_shape1);
  return runtime->failed ? status_fault : status_done;
}
