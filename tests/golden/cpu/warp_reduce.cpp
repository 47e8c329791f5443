// warp_reduce(x: f32[:], total: f32[:]), from warp_reduce.py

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
typedef i64 boolx4 __attribute__((vector_size(32)));
typedef i32 i32x4 __attribute__((vector_size(16)));
typedef i64 i64x4 __attribute__((vector_size(32)));
typedef u64 u64x4 __attribute__((vector_size(32)));
typedef f32 f32x4 __attribute__((vector_size(16)));
typedef i32 i32x8 __attribute__((vector_size(32)));
typedef u32 u32x8 __attribute__((vector_size(32)));
typedef f32 f32x8 __attribute__((vector_size(32)));

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline i64 wrapping_neg_i64(i64 a) {
  return i64(-u64(a));
}

static inline i64 floor_div_i64(i64 a, i64 b) {
  const i64 divisor = b == 0 || b == -1 ? 1 : b;
  const i64 quotient = a / divisor;
  const i64 remainder = a % divisor;
  const i64 floored = quotient - i64(remainder != 0 && (remainder ^ b) < 0);
  return b == 0 ? 0 : b == -1 ? wrapping_neg_i64(a) : floored;
}

static inline f32x4 broadcast_f32x4(f32 a) {
  return f32x4{a, a, a, a};
}

static inline i64x4 broadcast_i64x4(i64 a) {
  return i64x4{a, a, a, a};
}

static inline i64x4 wrapping_add_i64x4(i64x4 a, i64x4 b) {
  return i64x4(u64x4(a) + u64x4(b));
}

static inline i64x4 wrapping_mul_i64x4(i64x4 a, i64x4 b) {
  return i64x4(u64x4(a) * u64x4(b));
}

static inline i32x4 i64x4_as_i32x4(i64x4 a) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(i32x8(a), i32x8(a), 0, 2, 4, 6);
#else
  return __builtin_convertvector(a, i32x4);
#endif
}

static inline f32x4 gather_f32_by_i32x4(const f32* p, i32x4 index) {
  return f32x4{p[index[0]], p[index[1]], p[index[2]], p[index[3]]};
}

static inline i32x4 broadcast_i32x4(i32 a) {
  return i32x4{a, a, a, a};
}

static inline i32x4 select_i32x4(boolx4 mask, i32x4 a, i32x4 b) {
  return i64x4_as_i32x4(mask) < 0 ? a : b;
}

static inline i32x4 max_i32x4(i32x4 a, i32x4 b) {
  return b > a ? b : a;
}

static inline i32 reduce_max_i32x4(i32x4 a) {
  a = max_i32x4(a, i32x4{a[2], a[3], a[0], a[1]});
  a = max_i32x4(a, i32x4{a[1], a[0], a[3], a[2]});
  return a[0];
}

static inline u32 bits_of_boolx4(boolx4 mask) {
  u32 bits;
  asm("vpmovmskb %1, %0" : "=r"(bits) : "x"(mask));
  return bits;
}

static inline bool any_boolx4(boolx4 mask) {
  return bits_of_boolx4(mask) != 0;
}

static inline f32x4 select_f32x4(boolx4 mask, f32x4 a, f32x4 b) {
  return i64x4_as_i32x4(mask) < 0 ? a : b;
}

static inline f32x4 masked_gather_f32_by_i32x4(const f32* p, i32x4 index, boolx4 mask) {
  if (!any_boolx4(mask)) return f32x4{};
  // Lanes that are off repeat the read of one that is on, which saves a branch for each.
  const i32 last = reduce_max_i32x4(select_i32x4(mask, index, broadcast_i32x4((-2147483647 - 1))));
  const f32x4 value = gather_f32_by_i32x4(p, select_i32x4(mask, index, broadcast_i32x4(last)));
  return select_f32x4(mask, value, f32x4{});
}

static inline f32 reduce_add_f32x4(f32x4 a) {
  a = a + f32x4{a[2], a[3], a[0], a[1]};
  a = a + f32x4{a[1], a[0], a[3], a[2]};
  return a[0];
}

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

static inline i32x8 wrapping_mul_i32x8(i32x8 a, i32x8 b) {
  return i32x8(u32x8(a) * u32x8(b));
}

static inline f32x8 gather_f32_by_i32x8(const f32* p, i32x8 index) {
  return f32x8{p[index[0]], p[index[1]], p[index[2]], p[index[3]], p[index[4]], p[index[5]],
      p[index[6]], p[index[7]]};
}

static inline f32 atomic_add_f32(f32* p, f32 value) {
  f32 seen, wanted;
  __atomic_load(p, &seen, __ATOMIC_RELAXED);
  do {
    wanted = seen + value;
  } while (!__atomic_compare_exchange(p, &seen, &wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return seen;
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
static void warp_reduce_share(i64 block_idx, const f32* x, f32* total, i64 grid_x, i64 x_len,
    i64 share_size, i64 iterations, i64 stride) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / grid_x; row < (end - 1) / grid_x + 1; ++row) {
    const i64 first = max_i64(begin - row * grid_x, 0);
    const i64 last = min_i64(end - row * grid_x, grid_x);
    for (i64 block_x = first; block_x < last; ++block_x) {
      alignas(64) f32 partial_of[256];
      alignas(64) f32 received_given[256];
      i64 distance = 16;
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i64 start = block_x * 256 + thread_x;
        partial_of[thread_x] = 0.0f;
        const i64 quotient = floor_div_i64(max_i64(x_len, start) - start + (stride - 1), stride);
        if (0 < quotient) {
          f32 partial_of_thread_x = 0.0f;
          f32x4 partial_of_thread_x_lanes_0 = broadcast_f32x4(-0.0f);
          f32x4 partial_of_thread_x_lanes_1 = broadcast_f32x4(-0.0f);
          f32x4 partial_of_thread_x_lanes_2 = broadcast_f32x4(-0.0f);
          f32x4 partial_of_thread_x_lanes_3 = broadcast_f32x4(-0.0f);
          const i64 trip_stop = quotient;
          const i64 trip_whole = max_i64(trip_stop, 0) / 16 * 16;
          for (i64 trip = 0; trip < trip_whole; trip += 16) {
            const i64x4 start_lanes = broadcast_i64x4(start);
            const i64x4 stride_lanes = broadcast_i64x4(stride);
            const i64x4 i_0 = wrapping_add_i64x4(start_lanes,
                wrapping_mul_i64x4(wrapping_add_i64x4(broadcast_i64x4(trip), i64x4{0, 1, 2, 3}),
                    stride_lanes));
            const i64x4 i_1 = wrapping_add_i64x4(start_lanes,
                wrapping_mul_i64x4(wrapping_add_i64x4(broadcast_i64x4(trip + 4), i64x4{0, 1, 2, 3}),
                    stride_lanes));
            const i64x4 i_2 = wrapping_add_i64x4(start_lanes,
                wrapping_mul_i64x4(wrapping_add_i64x4(broadcast_i64x4(trip + 8), i64x4{0, 1, 2, 3}),
                    stride_lanes));
            const i64x4 i_3 = wrapping_add_i64x4(start_lanes,
                wrapping_mul_i64x4(wrapping_add_i64x4(broadcast_i64x4(trip + 12),
                        i64x4{0, 1, 2, 3}),
                    stride_lanes));
            partial_of_thread_x_lanes_0 += gather_f32_by_i32x4(x, i64x4_as_i32x4(i_0));
            partial_of_thread_x_lanes_1 += gather_f32_by_i32x4(x, i64x4_as_i32x4(i_1));
            partial_of_thread_x_lanes_2 += gather_f32_by_i32x4(x, i64x4_as_i32x4(i_2));
            partial_of_thread_x_lanes_3 += gather_f32_by_i32x4(x, i64x4_as_i32x4(i_3));
          }
          for (i64 trip = trip_whole; trip < trip_stop; trip += 4) {
            const boolx4 inside = i64x4{0, 1, 2, 3} < min_i64(trip_stop - trip, 4);
            const i64x4 i = wrapping_add_i64x4(broadcast_i64x4(start),
                wrapping_mul_i64x4(wrapping_add_i64x4(broadcast_i64x4(trip), i64x4{0, 1, 2, 3}),
                    broadcast_i64x4(stride)));
            partial_of_thread_x_lanes_0 = select_f32x4(inside,
                partial_of_thread_x_lanes_0 +
                    masked_gather_f32_by_i32x4(x, i64x4_as_i32x4(i), inside),
                partial_of_thread_x_lanes_0);
          }
          partial_of_thread_x += reduce_add_f32x4(partial_of_thread_x_lanes_0 +
              partial_of_thread_x_lanes_1 +
              (partial_of_thread_x_lanes_2 + partial_of_thread_x_lanes_3));
          partial_of[thread_x] = partial_of_thread_x;
        }
      }
      while (distance > 0) {
        for (i64 thread_x = 0; thread_x < 256; thread_x += 16) {
          store_f32x8(received_given + thread_x, load_f32x8(partial_of + thread_x));
          store_f32x8(received_given + (thread_x + 8), load_f32x8(partial_of + (thread_x + 8)));
        }
        const i64 bits = distance & 31;
        for (i64 thread_x = 0; thread_x < 256; thread_x += 16) {
          const i32x8 sum =
              wrapping_add_i32x8(broadcast_i32x8(i32(thread_x)), i32x8{0, 1, 2, 3, 4, 5, 6, 7});
          const i32x8 remainder_0 = sum % 32;
          const i32x8 sum_2 = wrapping_add_i32x8(broadcast_i32x8(i32(thread_x + 8)),
              i32x8{0, 1, 2, 3, 4, 5, 6, 7});
          const i32x8 remainder_1 = sum_2 % 32;
          const i32x8 bits_i32_lanes = broadcast_i32x8(i32(bits));
          const i32x8 sum_3 = wrapping_add_i32x8(remainder_0, bits_i32_lanes);
          const i32x8 sum_4 = wrapping_add_i32x8(remainder_1, bits_i32_lanes);
          store_f32x8(partial_of + thread_x,
              load_f32x8(partial_of + thread_x) +
                  gather_f32_by_i32x8(received_given,
                      wrapping_add_i32x8(wrapping_mul_i32x8(sum / 32, broadcast_i32x8(32)),
                          sum_3 < 32 ? sum_3 : remainder_0)));
          store_f32x8(partial_of + (thread_x + 8),
              load_f32x8(partial_of + (thread_x + 8)) +
                  gather_f32_by_i32x8(received_given,
                      wrapping_add_i32x8(wrapping_mul_i32x8(sum_2 / 32, broadcast_i32x8(32)),
                          sum_4 < 32 ? sum_4 : remainder_1)));
        }
        distance /= 2;
      }
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        if (thread_x % 32 == 0) {
          atomic_add_f32(total, partial_of[thread_x]);
        }
      }
    }
  }
}

static void warp_reduce(Runtime* runtime, const f32* x, i64 x_len, f32* total, i64 grid_x,
    i64 grid_y, i64 grid_z) {
  const i64 iterations = f64(grid_z) * f64(grid_y) * f64(grid_x) < 4.611686018427388e+18 ?
      wrapping_mul_i64(grid_z * grid_y, grid_x) : 0x4000000000000000LL;
  const f64 work = f64(iterations) *
      (1.0 + 256.0 * (29.0 + (26.0 + f64(max_i64(256 * grid_x + 0x3ffffffe, 0)) * 0.125 * 3.0)) +
          1922048.0 + 5888.0 + 1.0);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = (max_i64(iterations, 1) - 1) / shares_wanted + 1;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  const i64 stride = grid_x * 256;
  launch(runtime, shares, [=](i64 block, int) {
    warp_reduce_share(block, x, total, grid_x, x_len, share_size, iterations, stride);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* x = (const f32*)arguments[0];
  const i64 x_len = i64(arguments[1]);
  f32* total = (f32*)arguments[3];
  const i64 total_len = i64(arguments[4]);
  const i64 grid_x = i64(arguments[6]);
  const i64 grid_y = i64(arguments[7]);
  const i64 grid_z = i64(arguments[8]);
  if (x_len >= 1 << 30) return status_guard_failed;
  if (total_len >= 1 << 30) return status_guard_failed;
  if (!(grid_x >= 0 && grid_x < 0x400000)) return status_guard_failed;
  if (!(grid_y >= 0 && grid_y < 0x40000000)) return status_guard_failed;
  if (!(grid_z >= 0 && grid_z < 0x40000000)) return status_guard_failed;
  const Span x_span = {u64(x), u64(x + x_len)};
  const Span total_span = {u64(total), u64(total + total_len)};
  if (overlap(x_span, total_span) && (x != total || x_len != total_len)) return status_guard_failed;
  if (1 > total_len) return status_guard_failed;
  warp_reduce(runtime, x, x_len, total, grid_x, grid_y, grid_z);
  return runtime->failed ? status_fault : status_done;
}
