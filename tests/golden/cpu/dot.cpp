// dot(x: f32[:], y: f32[:]), from dot.py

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
typedef f32 f32x8 __attribute__((vector_size(32)));

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

__attribute__((always_inline))
static inline void prefetch(const void* p, i64 bytes_ahead, int lines) {
  #pragma GCC unroll 8
  for (int k = 0; k < lines; ++k) {
    __builtin_prefetch((const void*)(u64(p) + bytes_ahead + k * 64));
  }
}

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline f32x8 select_f32x8(boolx8 mask, f32x8 a, f32x8 b) {
  return mask < 0 ? a : b;
}

static inline f32 reduce_add_f32x8(f32x8 a) {
  a = a + f32x8{a[4], a[5], a[6], a[7], a[0], a[1], a[2], a[3]};
  a = a + f32x8{a[2], a[3], a[0], a[1], a[6], a[7], a[4], a[5]};
  a = a + f32x8{a[1], a[0], a[3], a[2], a[5], a[4], a[7], a[6]};
  return a[0];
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

__attribute__((noinline))
static void dot_share(i64 block_idx, const f32* __restrict__ x, const f32* __restrict__ y,
    f32* __restrict__ total_partials, i64 x_len, i64 share_size) {
  f32 total = -0.0f;
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, x_len);
  f32x8 total_lanes_0 = broadcast_f32x8(-0.0f);
  f32x8 total_lanes_1 = broadcast_f32x8(-0.0f);
  f32x8 total_lanes_2 = broadcast_f32x8(-0.0f);
  f32x8 total_lanes_3 = broadcast_f32x8(-0.0f);
  const i64 i_whole = begin + max_i64(wrapping_sub_i64(end, begin), 0) / 32 * 32;
  for (i64 i = begin; i < i_whole; i += 32) {
    prefetch(x + i, 4096, 2);
    prefetch(y + i, 4096, 2);
    total_lanes_0 += load_f32x8(x + i) * load_f32x8(y + i);
    total_lanes_1 += load_f32x8(x + (i + 8)) * load_f32x8(y + (i + 8));
    total_lanes_2 += load_f32x8(x + (i + 16)) * load_f32x8(y + (i + 16));
    total_lanes_3 += load_f32x8(x + (i + 24)) * load_f32x8(y + (i + 24));
  }
  for (i64 i = i_whole; i < end; i += 8) {
    const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(end - i, 8));
    total_lanes_0 = select_f32x8(inside,
        total_lanes_0 + masked_load_f32x8(x + i, inside) * masked_load_f32x8(y + i, inside),
        total_lanes_0);
  }
  total += reduce_add_f32x8(total_lanes_0 + total_lanes_1 + (total_lanes_2 + total_lanes_3));
  total_partials[block_idx] = total;
}

static void dot(Runtime* runtime, Word* results, const f32* __restrict__ x, i64 x_len,
    const f32* __restrict__ y) {
  f32 total = 0.0f;
  const f64 work = f64(x_len) * 0.5;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(x_len, 1) - 1) / (shares_wanted * 32) + 1) * 32;
  const i64 shares = (x_len + (share_size - 1)) / share_size;
  alignas(64) f32 total_partials[512];
  launch(runtime, shares, [=, &total_partials](i64 block, int) {
    dot_share(block, x, y, total_partials, x_len, share_size);
  });
  for (i64 share = 0; share < shares; ++share) {
    total += total_partials[share];
  }
  results[0] = Word(__builtin_bit_cast(u32, total));
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word* results) {
  const f32* x = (const f32*)arguments[0];
  const i64 x_len = i64(arguments[1]);
  const f32* y = (const f32*)arguments[3];
  const i64 y_len = i64(arguments[4]);
  if (x_len >= 1 << 30) return status_guard_failed;
  if (y_len >= 1 << 30) return status_guard_failed;
  if (x_len > y_len) return status_guard_failed;
  dot(runtime, results, x, x_len, y);
  return runtime->failed ? status_fault : status_done;
}
