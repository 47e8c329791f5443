// dense(x: f32[:, :], w: f32[:, :], b: f32[:]), from dense.py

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

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline void store_f32x8(void* p, f32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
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

static inline f32x8 select_f32x8(boolx8 mask, f32x8 a, f32x8 b) {
  return mask < 0 ? a : b;
}

static inline f32x8 in_register_f32x8(f32x8 value) {
  asm("" : "+x"(value));
  return value;
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline f32x8 fma_f32x8(f32x8 a, f32x8 b, f32x8 c) {
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#else
  return __builtin_ia32_vfmaddps256(a, b, c);
#endif
}

static inline i64 wrapping_neg_i64(i64 a) {
  return i64(-u64(a));
}

static inline boolx8 isnan_f32x8(f32x8 x) {
  return x != x;
}

static inline f32x8 maximum_f32x8(f32x8 a, f32x8 b) {
  return select_f32x8((a > b) | isnan_f32x8(a), a, b);
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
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

static inline i64 wrapping_mul_i64(i64 a, i64 b) {
  return i64(u64(a) * u64(b));
}

template <class Body>
static void launch(Runtime* runtime, i64 blocks, Body body) {
  const auto run = [](void* closure, i64 block, int worker) { (*(Body*)closure)(block, worker); };
  if (blocks == 1) body(0, 0);
  if (blocks > 1) runtime->launch(runtime, blocks, run, &body);
}

static inline i64 floor_div_i64(i64 a, i64 b) {
  const i64 divisor = b == 0 || b == -1 ? 1 : b;
  const i64 quotient = a / divisor;
  const i64 remainder = a % divisor;
  const i64 floored = quotient - i64(remainder != 0 && (remainder ^ b) < 0);
  return b == 0 ? 0 : b == -1 ? wrapping_neg_i64(a) : floored;
}

__attribute__((noinline))
static void dense_share(Runtime* runtime, i64 block_idx, const f32* __restrict__ x,
    const f32* __restrict__ w, const f32* __restrict__ b, f32* __restrict__ result, i64 x_shape0,
    i64 x_shape1, i64 w_shape1, i64 share_size, i64 iterations, i64 blocks_down, i64 height,
    i64 width, bool streams_result) {
  const StoreFence fence;
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / blocks_down; row < (end - 1) / blocks_down + 1; ++row) {
    const i64 first = max_i64(begin - row * blocks_down, 0);
    const i64 last = min_i64(end - row * blocks_down, blocks_down);
    for (i64 block_down = first; block_down < last; ++block_down) {
      const i64 top = block_down * height;
      const i64 left = row * width;
      const i64 block_rows = min_i64(x_shape0 - top, height);
      const i64 block_columns = min_i64(w_shape1 - left, width);
      if (block_rows > 0 && block_columns > 0) {
        const Allocation panels_memory(runtime, 65792, sizeof(f32));
        f32* const panels = (f32*)panels_memory.data;
        if (!panels) return;
        const bool has_runs = x_shape1 > 256;
        const Allocation sums_memory(runtime, (has_runs ? block_rows + 6 : 6) * 264, sizeof(f32));
        f32* const sums = (f32*)sums_memory.data;
        if (!sums) return;
        for (i64 start = 0, start_end = max_i64(x_shape1, 1); start < start_end; start += 256) {
          const i64 run = min_i64(x_shape1 - start, 256);
          const i64 whole_panels = block_columns / 16;
          for (i64 base = 0; base < run; base += 8) {
            for (i64 panel = 0; panel < whole_panels; ++panel) {
              for (i64 k = base, k_end = min_i64(base + 8, run); k < k_end; ++k) {
                store_f32x8(panels + (panel * 257 + k) * 16,
                    load_f32x8(w + ((start + k) * w_shape1 + (left + panel * 16))));
                store_f32x8(panels + ((panel * 257 + k) * 16 + 8),
                    load_f32x8(w + ((start + k) * w_shape1 + (left + panel * 16) + 8)));
              }
            }
          }
          const i64 spare = block_columns % 16;
          if (spare > 0) {
            for (i64 k = 0; k < run; ++k) {
              f32x8 value_0 = f32x8{};
              f32x8 value_1 = f32x8{};
              const i32x8 spare_i32_lanes = broadcast_i32x8(i32(spare));
              const boolx8 test_0 = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < spare_i32_lanes;
              const boolx8 test_1 =
                      wrapping_add_i32x8(broadcast_i32x8(8), i32x8{0, 1, 2, 3, 4, 5, 6, 7}) <
                  spare_i32_lanes;
              value_0 = select_f32x8(test_0,
                  masked_load_f32x8(w + ((start + k) * w_shape1 + (left + whole_panels * 16)),
                      test_0),
                  value_0);
              value_1 = select_f32x8(test_1,
                  masked_load_f32x8(w + ((start + k) * w_shape1 + (left + whole_panels * 16) + 8),
                      test_1),
                  value_1);
              store_f32x8(panels + (whole_panels * 257 + k) * 16, value_0);
              store_f32x8(panels + ((whole_panels * 257 + k) * 16 + 8), value_1);
            }
          }
          const i64 panel_count = (block_columns + 15) / 16;
          for (i64 strip = 0; strip < block_rows; strip += 6) {
            const i64 row_0 = top + min_i64(strip, block_rows - 1);
            const i64 row_1 = top + min_i64(strip + 1, block_rows - 1);
            const i64 row_2 = top + min_i64(strip + 2, block_rows - 1);
            const i64 row_3 = top + min_i64(strip + 3, block_rows - 1);
            const i64 row_4 = top + min_i64(strip + 4, block_rows - 1);
            const i64 row_5 = top + min_i64(strip + 5, block_rows - 1);
            const i64 kept = has_runs ? strip : 0;
            for (i64 panel = 0; panel < panel_count; ++panel) {
              f32x8 sum_0_0 = f32x8{};
              f32x8 sum_0_1 = f32x8{};
              f32x8 sum_1_0 = f32x8{};
              f32x8 sum_1_1 = f32x8{};
              f32x8 sum_2_0 = f32x8{};
              f32x8 sum_2_1 = f32x8{};
              f32x8 sum_3_0 = f32x8{};
              f32x8 sum_3_1 = f32x8{};
              f32x8 sum_4_0 = f32x8{};
              f32x8 sum_4_1 = f32x8{};
              f32x8 sum_5_0 = f32x8{};
              f32x8 sum_5_1 = f32x8{};
              for (i64 k = 0; k < run; ++k) {
                const f32x8 column_values_0 =
                    in_register_f32x8(load_f32x8(panels + (panel * 257 + k) * 16));
                const f32x8 column_values_1 =
                    in_register_f32x8(load_f32x8(panels + ((panel * 257 + k) * 16 + 8)));
                const f32 row_value_0 = x[row_0 * x_shape1 + (start + k)];
                const f32x8 row_value_0_lanes = broadcast_f32x8(row_value_0);
                sum_0_0 = fma_f32x8(row_value_0_lanes, column_values_0, sum_0_0);
                sum_0_1 = fma_f32x8(row_value_0_lanes, column_values_1, sum_0_1);
                const f32 row_value_1 = x[row_1 * x_shape1 + (start + k)];
                const f32x8 row_value_1_lanes = broadcast_f32x8(row_value_1);
                sum_1_0 = fma_f32x8(row_value_1_lanes, column_values_0, sum_1_0);
                sum_1_1 = fma_f32x8(row_value_1_lanes, column_values_1, sum_1_1);
                const f32 row_value_2 = x[row_2 * x_shape1 + (start + k)];
                const f32x8 row_value_2_lanes = broadcast_f32x8(row_value_2);
                sum_2_0 = fma_f32x8(row_value_2_lanes, column_values_0, sum_2_0);
                sum_2_1 = fma_f32x8(row_value_2_lanes, column_values_1, sum_2_1);
                const f32 row_value_3 = x[row_3 * x_shape1 + (start + k)];
                const f32x8 row_value_3_lanes = broadcast_f32x8(row_value_3);
                sum_3_0 = fma_f32x8(row_value_3_lanes, column_values_0, sum_3_0);
                sum_3_1 = fma_f32x8(row_value_3_lanes, column_values_1, sum_3_1);
                const f32 row_value_4 = x[row_4 * x_shape1 + (start + k)];
                const f32x8 row_value_4_lanes = broadcast_f32x8(row_value_4);
                sum_4_0 = fma_f32x8(row_value_4_lanes, column_values_0, sum_4_0);
                sum_4_1 = fma_f32x8(row_value_4_lanes, column_values_1, sum_4_1);
                const f32 row_value_5 = x[row_5 * x_shape1 + (start + k)];
                const f32x8 row_value_5_lanes = broadcast_f32x8(row_value_5);
                sum_5_0 = fma_f32x8(row_value_5_lanes, column_values_0, sum_5_0);
                sum_5_1 = fma_f32x8(row_value_5_lanes, column_values_1, sum_5_1);
              }
              if (i32(start) != 0) {
                sum_0_0 += load_f32x8(sums + (kept * 264 + panel * 16));
                sum_0_1 += load_f32x8(sums + (kept * 264 + (panel * 16 + 8)));
                sum_1_0 += load_f32x8(sums + ((kept + 1) * 264 + panel * 16));
                sum_1_1 += load_f32x8(sums + ((kept + 1) * 264 + (panel * 16 + 8)));
                sum_2_0 += load_f32x8(sums + ((kept + 2) * 264 + panel * 16));
                sum_2_1 += load_f32x8(sums + ((kept + 2) * 264 + (panel * 16 + 8)));
                sum_3_0 += load_f32x8(sums + ((kept + 3) * 264 + panel * 16));
                sum_3_1 += load_f32x8(sums + ((kept + 3) * 264 + (panel * 16 + 8)));
                sum_4_0 += load_f32x8(sums + ((kept + 4) * 264 + panel * 16));
                sum_4_1 += load_f32x8(sums + ((kept + 4) * 264 + (panel * 16 + 8)));
                sum_5_0 += load_f32x8(sums + ((kept + 5) * 264 + panel * 16));
                sum_5_1 += load_f32x8(sums + ((kept + 5) * 264 + (panel * 16 + 8)));
              }
              store_f32x8(sums + (kept * 264 + panel * 16), sum_0_0);
              store_f32x8(sums + (kept * 264 + (panel * 16 + 8)), sum_0_1);
              store_f32x8(sums + ((kept + 1) * 264 + panel * 16), sum_1_0);
              store_f32x8(sums + ((kept + 1) * 264 + (panel * 16 + 8)), sum_1_1);
              store_f32x8(sums + ((kept + 2) * 264 + panel * 16), sum_2_0);
              store_f32x8(sums + ((kept + 2) * 264 + (panel * 16 + 8)), sum_2_1);
              store_f32x8(sums + ((kept + 3) * 264 + panel * 16), sum_3_0);
              store_f32x8(sums + ((kept + 3) * 264 + (panel * 16 + 8)), sum_3_1);
              store_f32x8(sums + ((kept + 4) * 264 + panel * 16), sum_4_0);
              store_f32x8(sums + ((kept + 4) * 264 + (panel * 16 + 8)), sum_4_1);
              store_f32x8(sums + ((kept + 5) * 264 + panel * 16), sum_5_0);
              store_f32x8(sums + ((kept + 5) * 264 + (panel * 16 + 8)), sum_5_1);
            }
            if (start + 256 >= x_shape1) {
              for (i64 i = 0, i_end = min_i64(block_rows - strip, 6); i < i_end; ++i) {
                const bool streams = streams_result && block_columns >= 64;
                const i64 j_aligned = streams ?
                    (wrapping_neg_i64(i64(result + ((top + strip + i) * w_shape1 + left))) & 63) /
                        4 :
                    0;
                for (i64 j = 0; j < j_aligned; j += 8) {
                  const boolx8 inside =
                      i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(j_aligned - j, 8));
                  const f32x8 total = masked_load_f32x8(sums + ((kept + i) * 264 + j), inside);
                  masked_store_f32x8(result + ((top + strip + i) * w_shape1 + (left + j)),
                      maximum_f32x8(total + masked_load_f32x8(b + (left + j), inside), f32x8{}),
                      inside);
                }
                const i64 j_whole =
                    j_aligned + max_i64(wrapping_sub_i64(block_columns, j_aligned), 0) / 16 * 16;
                for (i64 j = j_aligned; j < j_whole; j += 16) {
                  const f32x8 total_0 = load_f32x8(sums + ((kept + i) * 264 + j));
                  const f32x8 total_1 = load_f32x8(sums + ((kept + i) * 264 + j + 8));
                  stream_f32x8(result + ((top + strip + i) * w_shape1 + (left + j)),
                      maximum_f32x8(total_0 + load_f32x8(b + (left + j)), f32x8{}), streams);
                  stream_f32x8(result + ((top + strip + i) * w_shape1 + (left + j) + 8),
                      maximum_f32x8(total_1 + load_f32x8(b + (left + j + 8)), f32x8{}), streams);
                }
                for (i64 j = j_whole; j < block_columns; j += 8) {
                  const boolx8 inside =
                      i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(block_columns - j, 8));
                  const f32x8 total = masked_load_f32x8(sums + ((kept + i) * 264 + j), inside);
                  masked_store_f32x8(result + ((top + strip + i) * w_shape1 + (left + j)),
                      maximum_f32x8(total + masked_load_f32x8(b + (left + j), inside), f32x8{}),
                      inside);
                }
              }
            }
          }
        }
      }
    }
  }
}

static void dense(Runtime* runtime, Word* results, const f32* __restrict__ x, i64 x_shape0,
    i64 x_shape1, const f32* __restrict__ w, i64 w_shape1, const f32* __restrict__ b) {
  const Allocation result_memory(runtime, x_shape0 * w_shape1, sizeof(f32));
  f32* const result = (f32*)result_memory.data;
  if (!result) return;
  const i64 greatest = max_i64(x_shape0, 1);
  const i64 fewest_down = (greatest + 515) / 516;
  const i64 greatest_2 = max_i64(w_shape1, 1);
  const i64 fewest_across = (greatest_2 + 255) / 256;
  const i64 threads = max_i64(i64(min_f64(f64(i64(runtime->workers)),
          f64(x_shape0) * f64(w_shape1) * f64(x_shape1) * 1.9073486328125e-06)),
      1);
  const i64 blocks_wanted = (fewest_down * fewest_across + (threads - 1)) / threads * threads;
  const i64 down = max_i64(fewest_down, min_i64(blocks_wanted / fewest_across, greatest / 96));
  const i64 across = max_i64(fewest_across, blocks_wanted / down);
  const i64 height = ((greatest + (down - 1)) / down + 5) / 6 * 6;
  const i64 width = ((greatest_2 + (across - 1)) / across + 15) / 16 * 16;
  const i64 blocks_across = (greatest_2 + (width - 1)) / width;
  const i64 blocks_down = (greatest + (height - 1)) / height;
  const bool streams_result = x_shape0 * w_shape1 > 0x400000;
  const i64 iterations = f64(blocks_across) * f64(blocks_down) < 4.611686018427388e+18 ?
      wrapping_mul_i64(blocks_across, blocks_down) : 0x4000000000000000LL;
  const f64 greatest_f64_ = f64(max_i64(x_shape1, 0));
  const f64 greatest_f64_2 = f64(max_i64(x_shape0, 0));
  const f64 work = f64(iterations) *
      (10.0 +
          (4.0 +
              f64(max_i64(max_i64(x_shape1, 1), 0)) * 0.00390625 *
                  (65.0 +
                      greatest_f64_ * 0.125 *
                          (f64(max_i64(min_i64(0x3ffffff, w_shape1 / 16), 0)) *
                              (2.0 +
                                  f64(max_i64(min_i64(8,
                                              min_i64(x_shape1 + 7, min_i64(x_shape1, 256))),
                                          0)) *
                                      12.0)) +
                      greatest_f64_ * 16.0 +
                      greatest_f64_2 * 0.16666666666666666 *
                          (27.0 +
                              f64(max_i64(min_i64(0x4000000, (w_shape1 + 15) / 16), 0)) *
                                  (55.0 + greatest_f64_ * 27.0 + 64.0) +
                              (2.0 +
                                  greatest_f64_2 * (f64(max_i64(w_shape1, 0)) * 0.125 * 11.0))))) +
          1.0);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = (max_i64(iterations, 1) - 1) / shares_wanted + 1;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    dense_share(runtime, block, x, w, b, result, x_shape0, x_shape1, w_shape1, share_size,
        iterations, blocks_down, height, width, streams_result);
  });
  if (runtime->failed) return;
  result_memory.keep();
  results[0] = Word(result);
  results[1] = Word(0);
  results[2] = Word(x_shape0);
  results[3] = Word(w_shape1);
  results[4] = Word(w_shape1 * 4);
  results[5] = Word(4);
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word* results) {
  const f32* x = (const f32*)arguments[0];
  const i64 x_shape0 = i64(arguments[1]);
  const i64 x_shape1 = i64(arguments[2]);
  const f32* w = (const f32*)arguments[5];
  const i64 w_shape0 = i64(arguments[6]);
  const i64 w_shape1 = i64(arguments[7]);
  const f32* b = (const f32*)arguments[10];
  const i64 b_len = i64(arguments[11]);
  if (((x_shape0 * x_shape1) | x_shape1 | x_shape0) >= 1 << 30) return status_guard_failed;
  if (((w_shape0 * w_shape1) | w_shape1 | w_shape0) >= 1 << 30) return status_guard_failed;
  if (b_len >= 1 << 30) return status_guard_failed;
  if (w_shape0 != x_shape1) return status_guard_failed;
  if (b_len != w_shape1) return status_guard_failed;
  if (w_shape1 > floor_div_i64(0xffffffffffffffLL, max_i64(x_shape0, 1)))
      return status_guard_failed;
  dense(runtime, results, x, x_shape0, x_shape1, w, w_shape1, b);
  return runtime->failed ? status_fault : status_done;
}
