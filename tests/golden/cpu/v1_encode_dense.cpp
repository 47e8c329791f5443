// v1_encode_dense(stimulus: f32[:, :], weights: f32[:, :, :, :], out: f32[:, :]), from v1_encode.py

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

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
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

static inline f32 max_f32(f32 a, f32 b) {
  return b > a ? b : a;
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
static void v1_encode_dense_share(i64 block_idx, const f32* __restrict__ stimulus,
    const f32* __restrict__ weights, f32* __restrict__ out, i64 stimulus_shape0,
    i64 stimulus_shape1, i64 out_shape1, i64 share_size, i64 iterations, i64 weights_shape1,
    i64 weights_shape2, i64 weights_shape3) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / out_shape1; row < (end - 1) / out_shape1 + 1; ++row) {
    const i64 first = max_i64(begin - row * out_shape1, 0);
    const i64 last = min_i64(end - row * out_shape1, out_shape1);
    for (i64 x = first; x < last; ++x) {
      f32 response = 0.0f;
      for (i64 u = 0; u < stimulus_shape0; ++u) {
        f32x8 response_lanes_0 = broadcast_f32x8(-0.0f);
        f32x8 response_lanes_1 = broadcast_f32x8(-0.0f);
        f32x8 response_lanes_2 = broadcast_f32x8(-0.0f);
        f32x8 response_lanes_3 = broadcast_f32x8(-0.0f);
        const i64 v_whole = max_i64(stimulus_shape1, 0) / 32 * 32;
        for (i64 v = 0; v < v_whole; v += 32) {
          const i64 sum = ((row * weights_shape1 + x) * weights_shape2 + u) * weights_shape3 + v;
          prefetch(weights + sum, 4096, 2);
          response_lanes_0 +=
              load_f32x8(weights + sum) * load_f32x8(stimulus + (u * stimulus_shape1 + v));
          response_lanes_1 += load_f32x8(weights + (sum + 8)) *
              load_f32x8(stimulus + (u * stimulus_shape1 + v + 8));
          response_lanes_2 += load_f32x8(weights + (sum + 16)) *
              load_f32x8(stimulus + (u * stimulus_shape1 + v + 16));
          response_lanes_3 += load_f32x8(weights + (sum + 24)) *
              load_f32x8(stimulus + (u * stimulus_shape1 + v + 24));
        }
        for (i64 v = v_whole; v < stimulus_shape1; v += 8) {
          const boolx8 inside =
              i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(stimulus_shape1 - v, 8));
          response_lanes_0 = select_f32x8(inside,
              response_lanes_0 +
                  masked_load_f32x8(weights +
                              (((row * weights_shape1 + x) * weights_shape2 + u) * weights_shape3 +
                                  v),
                          inside) *
                      masked_load_f32x8(stimulus + (u * stimulus_shape1 + v), inside),
              response_lanes_0);
        }
        response += reduce_add_f32x8(response_lanes_0 + response_lanes_1 +
            (response_lanes_2 + response_lanes_3));
      }
      out[row * out_shape1 + x] = max_f32(response, 0.0f);
    }
  }
}

static void v1_encode_dense(Runtime* runtime, const f32* __restrict__ stimulus, i64 stimulus_shape0,
    i64 stimulus_shape1, const f32* __restrict__ weights, i64 weights_shape1, i64 weights_shape2,
    i64 weights_shape3, f32* __restrict__ out, i64 out_shape0, i64 out_shape1) {
  const i64 iterations = out_shape0 * out_shape1;
  const f64 work = f64(iterations) *
      (2.0 + f64(max_i64(stimulus_shape0, 0)) * (f64(max_i64(stimulus_shape1, 0)) * 0.125 * 3.0) +
          1.0);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = (max_i64(iterations, 1) - 1) / shares_wanted + 1;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    v1_encode_dense_share(block, stimulus, weights, out, stimulus_shape0, stimulus_shape1,
        out_shape1, share_size, iterations, weights_shape1, weights_shape2, weights_shape3);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* stimulus = (const f32*)arguments[0];
  const i64 stimulus_shape0 = i64(arguments[1]);
  const i64 stimulus_shape1 = i64(arguments[2]);
  const f32* weights = (const f32*)arguments[5];
  const i64 weights_shape0 = i64(arguments[6]);
  const i64 weights_shape1 = i64(arguments[7]);
  const i64 weights_shape2 = i64(arguments[8]);
  const i64 weights_shape3 = i64(arguments[9]);
  f32* out = (f32*)arguments[14];
  const i64 out_shape0 = i64(arguments[15]);
  const i64 out_shape1 = i64(arguments[16]);
  if (((stimulus_shape0 * stimulus_shape1) | stimulus_shape1 | stimulus_shape0) >= 1 << 30)
      return status_guard_failed;
  if (((weights_shape0 * weights_shape1 * weights_shape2 * weights_shape3) |
              (weights_shape1 * weights_shape2 * weights_shape3) |
              (weights_shape2 * weights_shape3) | weights_shape3 | weights_shape0 | weights_shape1 |
              weights_shape2) >=
          1 << 30)
      return status_guard_failed;
  if (((out_shape0 * out_shape1) | out_shape1 | out_shape0) >= 1 << 30) return status_guard_failed;
  const Span stimulus_span = {u64(stimulus), u64(stimulus + stimulus_shape0 * stimulus_shape1)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1)};
  if (overlap(stimulus_span, out_span)) return status_guard_failed;
  const Span weights_span = {u64(weights),
      u64(weights + weights_shape0 * weights_shape1 * weights_shape2 * weights_shape3)};
  if (overlap(weights_span, out_span)) return status_guard_failed;
  if (out_shape0 > weights_shape0) return status_guard_failed;
  if (out_shape1 > weights_shape1) return status_guard_failed;
  if (stimulus_shape0 > weights_shape2) return status_guard_failed;
  if (stimulus_shape1 > weights_shape3) return status_guard_failed;
  v1_encode_dense(runtime, stimulus, stimulus_shape0, stimulus_shape1, weights, weights_shape1,
      weights_shape2, weights_shape3, out, out_shape0, out_shape1);
  return runtime->failed ? status_fault : status_done;
}
