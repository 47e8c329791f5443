// block_scan(x: i32[:], out: i32[:]), from block_scan.py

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
typedef double f64;
typedef i32 boolx8 __attribute__((vector_size(32)));
typedef i32 i32x8 __attribute__((vector_size(32)));
typedef u32 u32x8 __attribute__((vector_size(32)));

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline i32x8 broadcast_i32x8(i32 a) {
  return i32x8{a, a, a, a, a, a, a, a};
}

static inline void store_i32x8(void* p, i32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
}

static inline i32x8 load_i32x8(const void* p) {
  i32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline boolx8 broadcast_boolx8(bool a) {
  return a ? ~boolx8{} : boolx8{};
}

static inline i32x8 wrapping_add_i32x8(i32x8 a, i32x8 b) {
  return i32x8(u32x8(a) + u32x8(b));
}

static inline i32x8 select_i32x8(boolx8 mask, i32x8 a, i32x8 b) {
  return mask < 0 ? a : b;
}

static inline void scatter_i32_by_i32x8(i32* p, i32x8 index, i32x8 value) {
  #pragma GCC unroll 8
  for (int k = 0; k < 8; ++k) {
    p[index[k]] = value[k];
  }
}

static inline void masked_store_i32x8(void* p, i32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

static inline void masked_scatter_i32_by_i32x8(i32* p, i32x8 index, i32x8 value, boolx8 mask) {
  #pragma GCC unroll 8
  for (int k = 0; k < 8; ++k) {
    if (mask[k]) p[index[k]] = value[k];
  }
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
static void block_scan_share(i64 block_idx, const i32* x, i32* out, i64 grid_x, i64 grid_y,
    i64 x_len, i64 share_size, i64 iterations) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / grid_y; row < (end - 1) / grid_y + 1; ++row) {
    const i64 block_x = row % grid_x;
    const i64 first = max_i64(begin - row * grid_y, 0);
    const i64 last = min_i64(end - row * grid_y, grid_y);
    const i64 block_y_whole = first + max_i64(wrapping_sub_i64(last, first), 0) / 8 * 8;
    for (i64 block_y = first; block_y < block_y_whole; block_y += 8) {
      alignas(64) i32 value_of[2048];
      alignas(64) i32 running_of[2048];
      alignas(64) i32 totals[64];
      alignas(64) i32 received_given[2048];
      i32 distance = 1;
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i64 i = block_x * 256 + thread_x;
        i32 result = 0;
        if (i32(i) < i32(x_len)) {
          result = x[i];
        } else {
          result = 0;
        }
        const i32 value = result;
        store_i32x8(value_of + thread_x * 8, broadcast_i32x8(value));
      }
      while (distance < 32) {
        for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
          store_i32x8(received_given + thread_x * 8, load_i32x8(value_of + thread_x * 8));
        }
        const i32 bits = distance & 31;
        for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
          const i32 remainder = i32(thread_x) % 32;
          const i32x8 below = load_i32x8(received_given +
              (i32(thread_x) / 32 * 32 + (remainder - bits >= 0 ? remainder - bits : remainder)) *
                  8);
          const i32x8 value_of_thread_x = load_i32x8(value_of + thread_x * 8);
          store_i32x8(value_of + thread_x * 8,
              select_i32x8(broadcast_boolx8(remainder >= distance),
                  wrapping_add_i32x8(value_of_thread_x, below), value_of_thread_x));
        }
        distance *= 2;
      }
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i32 warp = i32(thread_x) / 32;
        const i32x8 value_of_thread_x = load_i32x8(value_of + thread_x * 8);
        store_i32x8(running_of + thread_x * 8, value_of_thread_x);
        if (i32(thread_x) % 32 == 31) {
          store_i32x8(totals + warp * 8, value_of_thread_x);
        }
      }
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i64 i = block_x * 256 + thread_x;
        const i32 warp = i32(thread_x) / 32;
        i32x8 running = load_i32x8(running_of + thread_x * 8);
        for (i64 earlier = 0, earlier_end = i64(warp); earlier < earlier_end; ++earlier) {
          running = wrapping_add_i32x8(running, load_i32x8(totals + earlier * 8));
        }
        if (i32(i) < i32(x_len)) {
          scatter_i32_by_i32x8(out, wrapping_add_i32x8(broadcast_i32x8(i32(i)), i32x8{}), running);
        }
      }
    }
    for (i64 block_y = block_y_whole; block_y < last; block_y += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(last - block_y, 8));
      alignas(64) i32 value_of[2048];
      alignas(64) i32 running_of[2048];
      alignas(64) i32 totals[64];
      alignas(64) i32 received_given[2048];
      i32 distance = 1;
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i64 i = block_x * 256 + thread_x;
        i32 result = 0;
        if (i32(i) < i32(x_len)) {
          result = x[i];
        } else {
          result = 0;
        }
        const i32 value = result;
        masked_store_i32x8(value_of + thread_x * 8, broadcast_i32x8(value), inside);
      }
      while (distance < 32) {
        for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
          masked_store_i32x8(received_given + thread_x * 8, load_i32x8(value_of + thread_x * 8),
              inside);
        }
        const i32 bits = distance & 31;
        for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
          const i32 remainder = i32(thread_x) % 32;
          const i32x8 below = load_i32x8(received_given +
              (i32(thread_x) / 32 * 32 + (remainder - bits >= 0 ? remainder - bits : remainder)) *
                  8);
          const i32x8 value_of_thread_x = load_i32x8(value_of + thread_x * 8);
          masked_store_i32x8(value_of + thread_x * 8,
              select_i32x8(broadcast_boolx8(remainder >= distance),
                  wrapping_add_i32x8(value_of_thread_x, below), value_of_thread_x),
              inside);
        }
        distance *= 2;
      }
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i32 warp = i32(thread_x) / 32;
        const i32x8 value_of_thread_x = load_i32x8(value_of + thread_x * 8);
        masked_store_i32x8(running_of + thread_x * 8, value_of_thread_x, inside);
        if (i32(thread_x) % 32 == 31) {
          masked_store_i32x8(totals + warp * 8, value_of_thread_x, inside);
        }
      }
      for (i64 thread_x = 0; thread_x < 256; ++thread_x) {
        const i64 i = block_x * 256 + thread_x;
        const i32 warp = i32(thread_x) / 32;
        i32x8 running = load_i32x8(running_of + thread_x * 8);
        for (i64 earlier = 0, earlier_end = i64(warp); earlier < earlier_end; ++earlier) {
          running = wrapping_add_i32x8(running, load_i32x8(totals + earlier * 8));
        }
        if (i32(i) < i32(x_len)) {
          masked_scatter_i32_by_i32x8(out, broadcast_i32x8(i32(i)), running, inside);
        }
      }
    }
  }
}

static void block_scan(Runtime* runtime, const i32* x, i64 x_len, i32* out, i64 grid_x, i64 grid_y,
    i64 grid_z) {
  const i64 iterations = f64(grid_z) * f64(grid_x) * f64(grid_y) < 4.611686018427388e+18 ?
      wrapping_mul_i64(grid_z * grid_x, grid_y) : 0x4000000000000000LL;
  const f64 work = f64(iterations) * 1969024.25;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(iterations, 1) - 1) / (shares_wanted * 8) + 1) * 8;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    block_scan_share(block, x, out, grid_x, grid_y, x_len, share_size, iterations);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const i32* x = (const i32*)arguments[0];
  const i64 x_len = i64(arguments[1]);
  i32* out = (i32*)arguments[3];
  const i64 out_len = i64(arguments[4]);
  const i64 grid_x = i64(arguments[6]);
  const i64 grid_y = i64(arguments[7]);
  const i64 grid_z = i64(arguments[8]);
  if (x_len >= 1 << 30) return status_guard_failed;
  if (out_len >= 1 << 30) return status_guard_failed;
  if (!(grid_x >= 0 && grid_x < 0x400000)) return status_guard_failed;
  if (!(grid_y >= 0 && grid_y < 0x40000000)) return status_guard_failed;
  if (!(grid_z >= 0 && grid_z < 0x40000000)) return status_guard_failed;
  const Span x_span = {u64(x), u64(x + x_len)};
  const Span out_span = {u64(out), u64(out + out_len)};
  if (overlap(x_span, out_span) && (x != out || x_len != out_len)) return status_guard_failed;
  if (x_len > out_len) return status_guard_failed;
  block_scan(runtime, x, x_len, out, grid_x, grid_y, grid_z);
  return runtime->failed ? status_fault : status_done;
}
