// tiled_matmul(a: f32[:, :], b: f32[:, :], out: f32[:, :]), from tiled_matmul.py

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

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline void store_f32x8(void* p, f32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
}

static inline i64 wrapping_mul_i64(i64 a, i64 b) {
  return i64(u64(a) * u64(b));
}

static inline i64 wrapping_add_i64(i64 a, i64 b) {
  return i64(u64(a) + u64(b));
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline i32x8 broadcast_i32x8(i32 a) {
  return i32x8{a, a, a, a, a, a, a, a};
}

static inline i32x8 wrapping_add_i32x8(i32x8 a, i32x8 b) {
  return i32x8(u32x8(a) + u32x8(b));
}

static inline void scatter_f32_by_i32x8(f32* p, i32x8 index, f32x8 value) {
  #pragma GCC unroll 8
  for (int k = 0; k < 8; ++k) {
    p[index[k]] = value[k];
  }
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

static inline void masked_scatter_f32_by_i32x8(f32* p, i32x8 index, f32x8 value, boolx8 mask) {
  #pragma GCC unroll 8
  for (int k = 0; k < 8; ++k) {
    if (mask[k]) p[index[k]] = value[k];
  }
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
static void tiled_matmul_share(i64 block_idx, const f32* a, const f32* b, f32* out, i64 grid_x,
    i64 grid_z, i64 rows, i64 depth, i64 columns, i64 share_size, i64 iterations, i64 out_shape1) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / grid_z; row < (end - 1) / grid_z + 1; ++row) {
    const i64 block_x = row % grid_x;
    const i64 block_y = row / grid_x;
    const i64 first = max_i64(begin - row * grid_z, 0);
    const i64 last = min_i64(end - row * grid_z, grid_z);
    const i64 block_z_whole = first + max_i64(wrapping_sub_i64(last, first), 0) / 8 * 8;
    for (i64 block_z = first; block_z < block_z_whole; block_z += 8) {
      alignas(64) f32 total_of[2048];
      alignas(64) f32 a_tile[2048];
      alignas(64) f32 b_tile[2048];
      for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
        for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
          store_f32x8(total_of + (thread_y * 16 + thread_x) * 8, f32x8{});
        }
      }
      for (i64 start = 0; start < depth; start += 16) {
        for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
          for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
            const i64 row_2 = wrapping_add_i64(wrapping_mul_i64(block_y, 16), thread_y);
            const i64 column = block_x * 16 + thread_x;
            f32 result = 0.0f;
            if (row_2 < rows && i32(start) + i32(thread_x) < i32(depth)) {
              result = a[row_2 * depth + (start + thread_x)];
            } else {
              result = 0.0f;
            }
            store_f32x8(a_tile + (thread_y * 16 + thread_x) * 8, broadcast_f32x8(result));
            f32 result_2 = 0.0f;
            if (i32(start) + i32(thread_y) < i32(depth) && i32(column) < i32(columns)) {
              result_2 = b[(start + thread_y) * columns + column];
            } else {
              result_2 = 0.0f;
            }
            store_f32x8(b_tile + (thread_y * 16 + thread_x) * 8, broadcast_f32x8(result_2));
          }
        }
        for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
          for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
            f32x8 total_of_value = load_f32x8(total_of + (thread_y * 16 + thread_x) * 8);
            for (i64 k = 0; k < 16; ++k) {
              total_of_value += load_f32x8(a_tile + (thread_y * 16 + k) * 8) *
                  load_f32x8(b_tile + (k * 16 + thread_x) * 8);
            }
            store_f32x8(total_of + (thread_y * 16 + thread_x) * 8, total_of_value);
          }
        }
      }
      for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
        for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
          const i64 row_2 = wrapping_add_i64(wrapping_mul_i64(block_y, 16), thread_y);
          const i64 column = block_x * 16 + thread_x;
          if (row_2 < rows && i32(column) < i32(columns)) {
            scatter_f32_by_i32x8(out,
                wrapping_add_i32x8(broadcast_i32x8(i32(row_2 * out_shape1 + column)), i32x8{}),
                load_f32x8(total_of + (thread_y * 16 + thread_x) * 8));
          }
        }
      }
    }
    for (i64 block_z = block_z_whole; block_z < last; block_z += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(last - block_z, 8));
      alignas(64) f32 total_of[2048];
      alignas(64) f32 a_tile[2048];
      alignas(64) f32 b_tile[2048];
      for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
        for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
          masked_store_f32x8(total_of + (thread_y * 16 + thread_x) * 8, f32x8{}, inside);
        }
      }
      for (i64 start = 0; start < depth; start += 16) {
        for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
          for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
            const i64 row_2 = wrapping_add_i64(wrapping_mul_i64(block_y, 16), thread_y);
            const i64 column = block_x * 16 + thread_x;
            f32 result = 0.0f;
            if (row_2 < rows && i32(start) + i32(thread_x) < i32(depth)) {
              result = a[row_2 * depth + (start + thread_x)];
            } else {
              result = 0.0f;
            }
            masked_store_f32x8(a_tile + (thread_y * 16 + thread_x) * 8, broadcast_f32x8(result),
                inside);
            f32 result_2 = 0.0f;
            if (i32(start) + i32(thread_y) < i32(depth) && i32(column) < i32(columns)) {
              result_2 = b[(start + thread_y) * columns + column];
            } else {
              result_2 = 0.0f;
            }
            masked_store_f32x8(b_tile + (thread_y * 16 + thread_x) * 8, broadcast_f32x8(result_2),
                inside);
          }
        }
        for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
          for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
            f32x8 total_of_value = load_f32x8(total_of + (thread_y * 16 + thread_x) * 8);
            for (i64 k = 0; k < 16; ++k) {
              total_of_value += load_f32x8(a_tile + (thread_y * 16 + k) * 8) *
                  load_f32x8(b_tile + (k * 16 + thread_x) * 8);
            }
            masked_store_f32x8(total_of + (thread_y * 16 + thread_x) * 8, total_of_value, inside);
          }
        }
      }
      for (i64 thread_y = 0; thread_y < 16; ++thread_y) {
        for (i64 thread_x = 0; thread_x < 16; ++thread_x) {
          const i64 row_2 = wrapping_add_i64(wrapping_mul_i64(block_y, 16), thread_y);
          const i64 column = block_x * 16 + thread_x;
          if (row_2 < rows && i32(column) < i32(columns)) {
            masked_scatter_f32_by_i32x8(out, broadcast_i32x8(i32(row_2 * out_shape1 + column)),
                load_f32x8(total_of + (thread_y * 16 + thread_x) * 8), inside);
          }
        }
      }
    }
  }
}

static void tiled_matmul(Runtime* runtime, const f32* a, i64 rows, i64 depth, const f32* b,
    i64 columns, f32* out, i64 out_shape1, i64 grid_x, i64 grid_y, i64 grid_z) {
  const i64 iterations = f64(grid_y) * f64(grid_x) * f64(grid_z) < 4.611686018427388e+18 ?
      wrapping_mul_i64(grid_y * grid_x, grid_z) : 0x4000000000000000LL;
  const f64 work = f64(iterations) *
      ((768.0 + f64(max_i64(depth, 0)) * 0.0625 * 18944.0 + 3072.0 + 1.0) * 0.125);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(iterations, 1) - 1) / (shares_wanted * 8) + 1) * 8;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    tiled_matmul_share(block, a, b, out, grid_x, grid_z, rows, depth, columns, share_size,
        iterations, out_shape1);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* a = (const f32*)arguments[0];
  const i64 rows = i64(arguments[1]);
  const i64 depth = i64(arguments[2]);
  const f32* b = (const f32*)arguments[5];
  const i64 b_shape0 = i64(arguments[6]);
  const i64 columns = i64(arguments[7]);
  f32* out = (f32*)arguments[10];
  const i64 out_shape0 = i64(arguments[11]);
  const i64 out_shape1 = i64(arguments[12]);
  const i64 grid_x = i64(arguments[15]);
  const i64 grid_y = i64(arguments[16]);
  const i64 grid_z = i64(arguments[17]);
  if (((rows * depth) | depth | rows) >= 1 << 30) return status_guard_failed;
  if (((b_shape0 * columns) | columns | b_shape0) >= 1 << 30) return status_guard_failed;
  if (((out_shape0 * out_shape1) | out_shape1 | out_shape0) >= 1 << 30) return status_guard_failed;
  if (!(grid_x >= 0 && grid_x < 0x4000000)) return status_guard_failed;
  if (!(grid_y >= 0 && grid_y < 0x4000000)) return status_guard_failed;
  if (!(grid_z >= 0 && grid_z < 0x40000000)) return status_guard_failed;
  const Span a_span = {u64(a), u64(a + rows * depth)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1)};
  if (overlap(a_span, out_span) && (a != out || rows != out_shape0 || depth != out_shape1))
      return status_guard_failed;
  const Span b_span = {u64(b), u64(b + b_shape0 * columns)};
  if (overlap(b_span, out_span) && (b != out || b_shape0 != out_shape0 || columns != out_shape1))
      return status_guard_failed;
  if (depth > b_shape0) return status_guard_failed;
  if (rows > out_shape0) return status_guard_failed;
  if (columns > out_shape1) return status_guard_failed;
  tiled_matmul(runtime, a, rows, depth, b, columns, out, out_shape1, grid_x, grid_y, grid_z);
  return runtime->failed ? status_fault : status_done;
}
