// transpose(src: f32[:, :], dst: f32[:, :]), from transpose.py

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

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline boolx8 broadcast_boolx8(bool a) {
  return a ? ~boolx8{} : boolx8{};
}

static inline i32x8 broadcast_i32x8(i32 a) {
  return i32x8{a, a, a, a, a, a, a, a};
}

static inline i32x8 wrapping_add_i32x8(i32x8 a, i32x8 b) {
  return i32x8(u32x8(a) + u32x8(b));
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

static inline i32x8 select_i32x8(boolx8 mask, i32x8 a, i32x8 b) {
  return mask < 0 ? a : b;
}

static inline i32x8 max_i32x8(i32x8 a, i32x8 b) {
  return b > a ? b : a;
}

static inline i32 reduce_max_i32x8(i32x8 a) {
  a = max_i32x8(a, i32x8{a[4], a[5], a[6], a[7], a[0], a[1], a[2], a[3]});
  a = max_i32x8(a, i32x8{a[2], a[3], a[0], a[1], a[6], a[7], a[4], a[5]});
  a = max_i32x8(a, i32x8{a[1], a[0], a[3], a[2], a[5], a[4], a[7], a[6]});
  return a[0];
}

static inline u32 bits_of_boolx8(boolx8 mask) {
  u32 bits;
  asm("vpmovmskb %1, %0" : "=r"(bits) : "x"(mask));
  return bits;
}

static inline bool any_boolx8(boolx8 mask) {
  return bits_of_boolx8(mask) != 0;
}

static inline f32x8 gather_f32_by_i32x8(const f32* p, i32x8 index) {
  return f32x8{p[index[0]], p[index[1]], p[index[2]], p[index[3]], p[index[4]], p[index[5]],
      p[index[6]], p[index[7]]};
}

static inline f32x8 select_f32x8(boolx8 mask, f32x8 a, f32x8 b) {
  return mask < 0 ? a : b;
}

static inline f32x8 masked_gather_f32_by_i32x8(const f32* p, i32x8 index, boolx8 mask) {
  if (!any_boolx8(mask)) return f32x8{};
  // Lanes that are off repeat the read of one that is on, which saves a branch for each.
  const i32 last = reduce_max_i32x8(select_i32x8(mask, index, broadcast_i32x8((-2147483647 - 1))));
  const f32x8 value = gather_f32_by_i32x8(p, select_i32x8(mask, index, broadcast_i32x8(last)));
  return select_f32x8(mask, value, f32x8{});
}

static inline i64 wrapping_mul_i64(i64 a, i64 b) {
  return i64(u64(a) * u64(b));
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
static void transpose_share(i64 block_idx, const f32* src, f32* dst, i64 grid_x, i64 grid_y,
    i64 src_shape0, i64 src_shape1, i64 dst_shape0, i64 dst_shape1, i64 share_size,
    i64 iterations) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / grid_x; row < (end - 1) / grid_x + 1; ++row) {
    const i64 block_y = row % grid_y;
    const i64 first = max_i64(begin - row * grid_x, 0);
    const i64 last = min_i64(end - row * grid_x, grid_x);
    for (i64 block_x = first; block_x < last; ++block_x) {
      alignas(64) f32 tile[1024];
      const i64 x0 = block_x * 32;
      const i64 y0 = block_y * 32;
      for (i64 thread_y = 0; thread_y < 32; ++thread_y) {
        for (i64 thread_x = 0; thread_x < 32; thread_x += 16) {
          const boolx8 mask = broadcast_boolx8(i32(y0) + i32(thread_y) < i32(src_shape0));
          const i32x8 src_shape1_i32_lanes = broadcast_i32x8(i32(src_shape1));
          const boolx8 test_0 = mask &
              (wrapping_add_i32x8(broadcast_i32x8(i32(x0 + thread_x)),
                      i32x8{0, 1, 2, 3, 4, 5, 6, 7}) <
                  src_shape1_i32_lanes);
          const boolx8 test_1 = mask &
              (wrapping_add_i32x8(broadcast_i32x8(i32(x0 + thread_x + 8)),
                      i32x8{0, 1, 2, 3, 4, 5, 6, 7}) <
                  src_shape1_i32_lanes);
          masked_store_f32x8(tile + (thread_y * 32 + thread_x),
              masked_load_f32x8(src + ((y0 + thread_y) * src_shape1 + (x0 + thread_x)), test_0),
              test_0);
          masked_store_f32x8(tile + (thread_y * 32 + thread_x + 8),
              masked_load_f32x8(src + ((y0 + thread_y) * src_shape1 + (x0 + thread_x) + 8), test_1),
              test_1);
        }
      }
      for (i64 thread_y = 0; thread_y < 32; ++thread_y) {
        for (i64 thread_x = 0; thread_x < 32; thread_x += 16) {
          const boolx8 mask = broadcast_boolx8(i32(x0) + i32(thread_y) < i32(dst_shape0));
          const i32x8 dst_shape1_i32_lanes = broadcast_i32x8(i32(dst_shape1));
          const boolx8 test_0 = mask &
              (wrapping_add_i32x8(broadcast_i32x8(i32(y0 + thread_x)),
                      i32x8{0, 1, 2, 3, 4, 5, 6, 7}) <
                  dst_shape1_i32_lanes);
          const boolx8 test_1 = mask &
              (wrapping_add_i32x8(broadcast_i32x8(i32(y0 + thread_x + 8)),
                      i32x8{0, 1, 2, 3, 4, 5, 6, 7}) <
                  dst_shape1_i32_lanes);
          masked_store_f32x8(dst + ((x0 + thread_y) * dst_shape1 + (y0 + thread_x)),
              masked_gather_f32_by_i32x8(tile,
                  wrapping_add_i32x8(broadcast_i32x8(i32(thread_x * 32 + thread_y)),
                      i32x8{0, 32, 64, 96, 128, 160, 192, 224}),
                  test_0),
              test_0);
          masked_store_f32x8(dst + ((x0 + thread_y) * dst_shape1 + (y0 + thread_x) + 8),
              masked_gather_f32_by_i32x8(tile,
                  wrapping_add_i32x8(broadcast_i32x8(i32(thread_x * 32 + thread_y + 256)),
                      i32x8{0, 32, 64, 96, 128, 160, 192, 224}),
                  test_1),
              test_1);
        }
      }
    }
  }
}

static void transpose(Runtime* runtime, const f32* src, i64 src_shape0, i64 src_shape1, f32* dst,
    i64 dst_shape0, i64 dst_shape1, i64 grid_x, i64 grid_y, i64 grid_z) {
  const i64 iterations = f64(grid_z) * f64(grid_y) * f64(grid_x) < 4.611686018427388e+18 ?
      wrapping_mul_i64(grid_z * grid_y, grid_x) : 0x4000000000000000LL;
  const f64 work = f64(iterations) * 2563.0;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = (max_i64(iterations, 1) - 1) / shares_wanted + 1;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    transpose_share(block, src, dst, grid_x, grid_y, src_shape0, src_shape1, dst_shape0, dst_shape1,
        share_size, iterations);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* src = (const f32*)arguments[0];
  const i64 src_shape0 = i64(arguments[1]);
  const i64 src_shape1 = i64(arguments[2]);
  f32* dst = (f32*)arguments[5];
  const i64 dst_shape0 = i64(arguments[6]);
  const i64 dst_shape1 = i64(arguments[7]);
  const i64 grid_x = i64(arguments[10]);
  const i64 grid_y = i64(arguments[11]);
  const i64 grid_z = i64(arguments[12]);
  if (((src_shape0 * src_shape1) | src_shape1 | src_shape0) >= 1 << 30) return status_guard_failed;
  if (((dst_shape0 * dst_shape1) | dst_shape1 | dst_shape0) >= 1 << 30) return status_guard_failed;
  if (!(grid_x >= 0 && grid_x < 0x2000000)) return status_guard_failed;
  if (!(grid_y >= 0 && grid_y < 0x2000000)) return status_guard_failed;
  if (!(grid_z >= 0 && grid_z < 0x40000000)) return status_guard_failed;
  const Span src_span = {u64(src), u64(src + src_shape0 * src_shape1)};
  const Span dst_span = {u64(dst), u64(dst + dst_shape0 * dst_shape1)};
  if (overlap(src_span, dst_span) &&
          (src != dst || src_shape0 != dst_shape0 || src_shape1 != dst_shape1))
      return status_guard_failed;
  transpose(runtime, src, src_shape0, src_shape1, dst, dst_shape0, dst_shape1, grid_x, grid_y,
      grid_z);
  return runtime->failed ? status_fault : status_done;
}
