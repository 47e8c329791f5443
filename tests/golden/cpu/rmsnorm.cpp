// rmsnorm(x: f32[:, :], weight: f32[:], out: f32[:, :]), from rmsnorm.py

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
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef i32 boolx8 __attribute__((vector_size(32)));
typedef i32 i32x8 __attribute__((vector_size(32)));
typedef f32 f32x8 __attribute__((vector_size(32)));

// Streaming stores are weakly ordered, so a function that makes them waits for them as it ends.
struct StoreFence {
  ~StoreFence() { asm volatile("sfence" ::: "memory"); }
};

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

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

static inline i64 wrapping_neg_i64(i64 a) {
  return i64(-u64(a));
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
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

static inline void store_f32x8(void* p, f32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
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
static void rmsnorm_share(i64 block_idx, const f32* x, const f32* __restrict__ weight, f32* out,
    i64 rows, i64 columns, f32 columns_2, i64 share_size, bool streams_out, i64 out_shape1) {
  const StoreFence fence;
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, rows);
  for (i64 i = begin; i < end; ++i) {
    f32 squares = 0.0f;
    f32x8 squares_lanes_0 = broadcast_f32x8(-0.0f);
    f32x8 squares_lanes_1 = broadcast_f32x8(-0.0f);
    f32x8 squares_lanes_2 = broadcast_f32x8(-0.0f);
    f32x8 squares_lanes_3 = broadcast_f32x8(-0.0f);
    const i64 j_whole = max_i64(columns, 0) / 32 * 32;
    for (i64 j = 0; j < j_whole; j += 32) {
      const f32x8 x_item_0 = load_f32x8(x + (i * columns + j));
      const f32x8 x_item_1 = load_f32x8(x + (i * columns + j + 8));
      const f32x8 x_item_2 = load_f32x8(x + (i * columns + j + 16));
      const f32x8 x_item_3 = load_f32x8(x + (i * columns + j + 24));
      squares_lanes_0 += x_item_0 * x_item_0;
      squares_lanes_1 += x_item_1 * x_item_1;
      squares_lanes_2 += x_item_2 * x_item_2;
      squares_lanes_3 += x_item_3 * x_item_3;
    }
    for (i64 j = j_whole; j < columns; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(columns - j, 8));
      const f32x8 x_item = masked_load_f32x8(x + (i * columns + j), inside);
      squares_lanes_0 = select_f32x8(inside, squares_lanes_0 + x_item * x_item, squares_lanes_0);
    }
    squares +=
        reduce_add_f32x8(squares_lanes_0 + squares_lanes_1 + (squares_lanes_2 + squares_lanes_3));
    const f32 scale = 1.0f / __builtin_sqrtf(squares / columns_2 + 1e-06f);
    const bool streams = streams_out && columns >= 64;
    const i64 j_aligned = streams ? (wrapping_neg_i64(i64(out + i * out_shape1)) & 63) / 4 : 0;
    for (i64 j = 0; j < j_aligned; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(j_aligned - j, 8));
      masked_store_f32x8(out + (i * out_shape1 + j),
          masked_load_f32x8(x + (i * columns + j), inside) * scale *
              masked_load_f32x8(weight + j, inside),
          inside);
    }
    const i64 j_whole_2 = j_aligned + max_i64(wrapping_sub_i64(columns, j_aligned), 0) / 16 * 16;
    for (i64 j = j_aligned; j < j_whole_2; j += 16) {
      if (streams) {
        prefetch(x + (i * columns + j + 8),
            max_i64(wrapping_mul_i64(wrapping_sub_i64(j_whole_2, j_aligned), 4) <= 0x10000 ?
                    wrapping_mul_i64(wrapping_sub_i64(j_whole_2, j_aligned), 4) : 4096,
                4096),
            1);
      }
      const f32x8 x_item_1 = load_f32x8(x + (i * columns + j + 8));
      const f32x8 scale_lanes = broadcast_f32x8(scale);
      stream_f32x8(out + (i * out_shape1 + j),
          load_f32x8(x + (i * columns + j)) * scale_lanes * load_f32x8(weight + j), streams);
      stream_f32x8(out + (i * out_shape1 + j + 8),
          x_item_1 * scale_lanes * load_f32x8(weight + (j + 8)), streams);
    }
    for (i64 j = j_whole_2; j < columns; j += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(columns - j, 8));
      masked_store_f32x8(out + (i * out_shape1 + j),
          masked_load_f32x8(x + (i * columns + j), inside) * scale *
              masked_load_f32x8(weight + j, inside),
          inside);
    }
  }
}

static void rmsnorm(Runtime* runtime, const f32* x, i64 rows, i64 columns,
    const f32* __restrict__ weight, f32* out, i64 out_shape0, i64 out_shape1) {
  const bool streams_out = out_shape0 * out_shape1 > 0x400000 && i64(out) != i64(x);
  const f64 product = f64(max_i64(columns, 0)) * 0.125;
  const f64 work = f64(rows) * (26.0 + product * 2.0 + product * 5.0 + 1.0);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = (max_i64(rows, 1) - 1) / shares_wanted + 1;
  const i64 shares = (rows + (share_size - 1)) / share_size;
  const f32 columns_2 = f32(columns);
  launch(runtime, shares, [=](i64 block, int) {
    rmsnorm_share(block, x, weight, out, rows, columns, columns_2, share_size, streams_out,
        out_shape1);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* x = (const f32*)arguments[0];
  const i64 rows = i64(arguments[1]);
  const i64 columns = i64(arguments[2]);
  const f32* weight = (const f32*)arguments[5];
  const i64 weight_len = i64(arguments[6]);
  f32* out = (f32*)arguments[8];
  const i64 out_shape0 = i64(arguments[9]);
  const i64 out_shape1 = i64(arguments[10]);
  if (((rows * columns) | columns | rows) >= 1 << 30) return status_guard_failed;
  if (weight_len >= 1 << 30) return status_guard_failed;
  if (((out_shape0 * out_shape1) | out_shape1 | out_shape0) >= 1 << 30) return status_guard_failed;
  const Span x_span = {u64(x), u64(x + rows * columns)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1)};
  if (overlap(x_span, out_span) && (x != out || rows != out_shape0 || columns != out_shape1))
      return status_guard_failed;
  const Span weight_span = {u64(weight), u64(weight + weight_len)};
  if (overlap(weight_span, out_span)) return status_guard_failed;
  if (columns > weight_len) return status_guard_failed;
  if (rows > out_shape0) return status_guard_failed;
  if (columns > out_shape1) return status_guard_failed;
  rmsnorm(runtime, x, rows, columns, weight, out, out_shape0, out_shape1);
  return runtime->failed ? status_fault : status_done;
}
