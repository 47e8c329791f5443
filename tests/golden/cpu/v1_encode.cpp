// v1_encode(image: f32[:, :], filters: f32[:, :, :], out: f32[:, :, :]), from v1_encode.py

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

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline f32x8 in_register_f32x8(f32x8 value) {
  asm("" : "+x"(value));
  return value;
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline f32x8 max_f32x8(f32x8 a, f32x8 b) {
  f32x8 result;
  asm("vmaxps %2, %1, %0" : "=x"(result) : "x"(b), "x"(a));
  return result;
}

static inline void store_f32x8(void* p, f32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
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

static inline i64 wrapping_add_i64(i64 a, i64 b) {
  return i64(u64(a) + u64(b));
}

__attribute__((noinline))
static void v1_encode_share(i64 block_idx, const f32* __restrict__ image,
    const f32* __restrict__ filters, f32* __restrict__ out, i64 count, i64 rows, i64 columns,
    i64 out_shape1, i64 out_shape2, i64 share_size, i64 iterations, i64 image_shape1) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / out_shape2; row < (end - 1) / out_shape2 + 1; ++row) {
    const i64 y = row % out_shape1;
    const i64 f_group = row / out_shape1;
    const i64 first = max_i64(begin - row * out_shape2, 0);
    const i64 last = min_i64(end - row * out_shape2, out_shape2);
    const i64 x_whole = max_i64(wrapping_sub_i64(last, first), 0) < 16 ? first : last;
    for (i64 x_next = first; x_next < x_whole; x_next += 16) {
      const i64 x = min_i64(x_next, last - 16);
      const i64 f = f_group * 4;
      const i32 f_1 = i32(min_i64(f + 1, count - 1));
      const i32 f_2 = i32(min_i64(f + 2, count - 1));
      const i32 f_3 = i32(min_i64(f + 3, count - 1));
      f32x8 response_0_0 = f32x8{};
      f32x8 response_0_1 = f32x8{};
      f32x8 response_1_0 = f32x8{};
      f32x8 response_1_1 = f32x8{};
      f32x8 response_2_0 = f32x8{};
      f32x8 response_2_1 = f32x8{};
      f32x8 response_3_0 = f32x8{};
      f32x8 response_3_1 = f32x8{};
      for (i64 u = 0; u < rows; ++u) {
        for (i64 v = 0; v < columns; ++v) {
          const f32x8 image_item_0 =
              in_register_f32x8(load_f32x8(image + ((y + u) * image_shape1 + (x + v))));
          const f32x8 image_item_1 =
              in_register_f32x8(load_f32x8(image + ((y + u) * image_shape1 + (x + v) + 8)));
          const f32x8 filters_item_0_lanes = broadcast_f32x8(filters[(f * rows + u) * columns + v]);
          response_0_0 += filters_item_0_lanes * image_item_0;
          response_0_1 += filters_item_0_lanes * image_item_1;
          const f32x8 filters_item_1_lanes =
              broadcast_f32x8(filters[(f_1 * i32(rows) + i32(u)) * i32(columns) + i32(v)]);
          response_1_0 += filters_item_1_lanes * image_item_0;
          response_1_1 += filters_item_1_lanes * image_item_1;
          const f32x8 filters_item_2_lanes =
              broadcast_f32x8(filters[(f_2 * i32(rows) + i32(u)) * i32(columns) + i32(v)]);
          response_2_0 += filters_item_2_lanes * image_item_0;
          response_2_1 += filters_item_2_lanes * image_item_1;
          const f32x8 filters_item_3_lanes =
              broadcast_f32x8(filters[(f_3 * i32(rows) + i32(u)) * i32(columns) + i32(v)]);
          response_3_0 += filters_item_3_lanes * image_item_0;
          response_3_1 += filters_item_3_lanes * image_item_1;
        }
      }
      store_f32x8(out + ((f * out_shape1 + y) * out_shape2 + x), max_f32x8(response_0_0, f32x8{}));
      store_f32x8(out + ((f * out_shape1 + y) * out_shape2 + x + 8),
          max_f32x8(response_0_1, f32x8{}));
      if (f + 1 < count) {
        const i32 product = (f_1 * i32(out_shape1) + i32(y)) * i32(out_shape2);
        store_f32x8(out + (i64(product) + x), max_f32x8(response_1_0, f32x8{}));
        store_f32x8(out + (i64(product) + x + 8), max_f32x8(response_1_1, f32x8{}));
      }
      if (f + 2 < count) {
        const i32 product = (f_2 * i32(out_shape1) + i32(y)) * i32(out_shape2);
        store_f32x8(out + (i64(product) + x), max_f32x8(response_2_0, f32x8{}));
        store_f32x8(out + (i64(product) + x + 8), max_f32x8(response_2_1, f32x8{}));
      }
      if (f + 3 < count) {
        const i32 product = (f_3 * i32(out_shape1) + i32(y)) * i32(out_shape2);
        store_f32x8(out + (i64(product) + x), max_f32x8(response_3_0, f32x8{}));
        store_f32x8(out + (i64(product) + x + 8), max_f32x8(response_3_1, f32x8{}));
      }
    }
    for (i64 x = x_whole; x < last; x += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(last - x, 8));
      const i64 f = f_group * 4;
      const i32 f_1 = i32(min_i64(f + 1, count - 1));
      const i32 f_2 = i32(min_i64(f + 2, count - 1));
      const i32 f_3 = i32(min_i64(f + 3, count - 1));
      f32x8 response_0 = f32x8{};
      f32x8 response_1 = f32x8{};
      f32x8 response_2 = f32x8{};
      f32x8 response_3 = f32x8{};
      for (i64 u = 0; u < rows; ++u) {
        for (i64 v = 0; v < columns; ++v) {
          const f32x8 image_item =
                  in_register_f32x8(masked_load_f32x8(image + ((y + u) * image_shape1 + (x + v)),
              inside));
          response_0 += filters[(f * rows + u) * columns + v] * image_item;
          response_1 += filters[(f_1 * i32(rows) + i32(u)) * i32(columns) + i32(v)] * image_item;
          response_2 += filters[(f_2 * i32(rows) + i32(u)) * i32(columns) + i32(v)] * image_item;
          response_3 += filters[(f_3 * i32(rows) + i32(u)) * i32(columns) + i32(v)] * image_item;
        }
      }
      masked_store_f32x8(out + ((f * out_shape1 + y) * out_shape2 + x),
          max_f32x8(response_0, f32x8{}), inside);
      if (f + 1 < count) {
        masked_store_f32x8(out + (i64((f_1 * i32(out_shape1) + i32(y)) * i32(out_shape2)) + x),
            max_f32x8(response_1, f32x8{}), inside);
      }
      if (f + 2 < count) {
        masked_store_f32x8(out + (i64((f_2 * i32(out_shape1) + i32(y)) * i32(out_shape2)) + x),
            max_f32x8(response_2, f32x8{}), inside);
      }
      if (f + 3 < count) {
        masked_store_f32x8(out + (i64((f_3 * i32(out_shape1) + i32(y)) * i32(out_shape2)) + x),
            max_f32x8(response_3, f32x8{}), inside);
      }
    }
  }
}

static void v1_encode(Runtime* runtime, const f32* __restrict__ image, i64 image_shape1,
    const f32* __restrict__ filters, i64 count, i64 rows, i64 columns, f32* __restrict__ out,
    i64 out_shape1, i64 out_shape2) {
  const i64 f_group_count = (max_i64(count, 0) + 3) / 4;
  const i64 iterations =
          f64(f_group_count) * f64(out_shape1) * f64(out_shape2) < 4.611686018427388e+18 ?
      wrapping_mul_i64(f_group_count * out_shape1, out_shape2) : 0x4000000000000000LL;
  const f64 work = f64(iterations) *
      ((21.0 + f64(max_i64(rows, 0)) * (f64(max_i64(columns, 0)) * 11.0) + 2.0 + 2.0 + 2.0 + 1.0) *
          0.125);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(iterations, 1) - 1) / (shares_wanted * 16) + 1) * 16;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    v1_encode_share(block, image, filters, out, count, rows, columns, out_shape1, out_shape2,
        share_size, iterations, image_shape1);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* image = (const f32*)arguments[0];
  const i64 image_shape0 = i64(arguments[1]);
  const i64 image_shape1 = i64(arguments[2]);
  const f32* filters = (const f32*)arguments[5];
  const i64 count = i64(arguments[6]);
  const i64 rows = i64(arguments[7]);
  const i64 columns = i64(arguments[8]);
  f32* out = (f32*)arguments[12];
  const i64 out_shape0 = i64(arguments[13]);
  const i64 out_shape1 = i64(arguments[14]);
  const i64 out_shape2 = i64(arguments[15]);
  if (((image_shape0 * image_shape1) | image_shape1 | image_shape0) >= 1 << 30)
      return status_guard_failed;
  if (((count * rows * columns) | (rows * columns) | columns | count | rows) >= 1 << 30)
      return status_guard_failed;
  if (((out_shape0 * out_shape1 * out_shape2) | (out_shape1 * out_shape2) | out_shape2 |
              out_shape0 | out_shape1) >=
          1 << 30)
      return status_guard_failed;
  const Span image_span = {u64(image), u64(image + image_shape0 * image_shape1)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1 * out_shape2)};
  if (overlap(image_span, out_span)) return status_guard_failed;
  const Span filters_span = {u64(filters), u64(filters + count * rows * columns)};
  if (overlap(filters_span, out_span)) return status_guard_failed;
  if (count > out_shape0) return status_guard_failed;
  if (wrapping_add_i64(rows, out_shape1) > wrapping_add_i64(image_shape0, 1))
      return status_guard_failed;
  if (wrapping_add_i64(columns, out_shape2) > wrapping_add_i64(image_shape1, 1))
      return status_guard_failed;
  v1_encode(runtime, image, image_shape1, filters, count, rows, columns, out, out_shape1,
      out_shape2);
  return runtime->failed ? status_fault : status_done;
}
