// blur(image: f32[:, :], out: f32[:, :]), from blur.py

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

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline i64 wrapping_neg_i64(i64 a) {
  return i64(-u64(a));
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline i64 wrapping_add_i64(i64 a, i64 b) {
  return i64(u64(a) + u64(b));
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

__attribute__((always_inline))
static inline void prefetch(const void* p, i64 bytes_ahead, int lines) {
  #pragma GCC unroll 8
  for (int k = 0; k < lines; ++k) {
    __builtin_prefetch((const void*)(u64(p) + bytes_ahead + k * 64));
  }
}

__attribute__((always_inline))
static inline void prefetch_far(const void* p, i64 bytes_ahead, int lines) {
  #pragma GCC unroll 8
  for (int k = 0; k < lines; ++k) {
    __builtin_prefetch((const void*)(u64(p) + bytes_ahead + k * 64), 0, 2);
  }
}

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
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
static void blur_share(i64 block_idx, const f32* __restrict__ image, f32* __restrict__ out,
    i64 share_size, i64 iterations, i64 row_length, bool streams_out, i64 w, i64 out_shape1) {
  const StoreFence fence;
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / row_length; row < (end - 1) / row_length + 1; ++row) {
    const i64 y = 1 + row;
    const i64 first = max_i64(begin - row * row_length, 0);
    const i64 last = min_i64(end - row * row_length, row_length);
    const i64 x_start = 1 + first;
    const i64 x_stop = 1 + last;
    const bool streams = streams_out && wrapping_sub_i64(x_stop, x_start) >= 64;
    const i64 x_aligned = x_start +
        (streams ? (wrapping_neg_i64(i64(out + (y * out_shape1 + x_start))) & 63) / 4 : 0);
    for (i64 x = x_start; x < x_aligned; x += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(x_aligned - x, 8));
      masked_store_f32x8(out + (y * out_shape1 + x),
          (masked_load_f32x8(image + ((y - 1) * w + x), inside) +
                  masked_load_f32x8(image + (wrapping_add_i64(y, 1) * w + x), inside) +
                  masked_load_f32x8(image + (y * w + (x - 1)), inside) +
                  masked_load_f32x8(image + (y * w + (x + 1)), inside)) *
              0.25f,
          inside);
    }
    const i64 x_whole = x_aligned + max_i64(wrapping_sub_i64(x_stop, x_aligned), 0) / 16 * 16;
    for (i64 x = x_aligned; x < x_whole; x += 16) {
      prefetch(image + ((y - 1) * w + x), 2048, 1);
      prefetch(image + (wrapping_add_i64(y, 1) * w + x), 2048, 1);
      prefetch_far(image + (wrapping_add_i64(y, 1) * w + x), 16384, 1);
      prefetch(image + (y * w + (x - 1)), 2048, 1);
      stream_f32x8(out + (y * out_shape1 + x),
          (load_f32x8(image + ((y - 1) * w + x)) +
                  load_f32x8(image + (wrapping_add_i64(y, 1) * w + x)) +
                  load_f32x8(image + (y * w + (x - 1))) + load_f32x8(image + (y * w + (x + 1)))) *
              0.25f,
          streams);
      stream_f32x8(out + (y * out_shape1 + x + 8),
          (load_f32x8(image + ((y - 1) * w + x + 8)) +
                  load_f32x8(image + (wrapping_add_i64(y, 1) * w + x + 8)) +
                  load_f32x8(image + (y * w + (x - 1) + 8)) +
                  load_f32x8(image + (y * w + (x + 1) + 8))) *
              0.25f,
          streams);
    }
    for (i64 x = x_whole; x < x_stop; x += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(x_stop - x, 8));
      masked_store_f32x8(out + (y * out_shape1 + x),
          (masked_load_f32x8(image + ((y - 1) * w + x), inside) +
                  masked_load_f32x8(image + (wrapping_add_i64(y, 1) * w + x), inside) +
                  masked_load_f32x8(image + (y * w + (x - 1)), inside) +
                  masked_load_f32x8(image + (y * w + (x + 1)), inside)) *
              0.25f,
          inside);
    }
  }
}

static void blur(Runtime* runtime, const f32* __restrict__ image, i64 h, i64 w,
    f32* __restrict__ out, i64 out_shape0, i64 out_shape1) {
  const bool streams_out = out_shape0 * out_shape1 > 0x400000;
  const i64 y_count = max_i64(h - 2, 0);
  const i64 x_count = max_i64(w - 2, 0);
  const i64 iterations = y_count * x_count;
  const f64 work = f64(iterations) * 1.75;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(iterations, 1) - 1) / (shares_wanted * 16) + 1) * 16;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  const i64 row_length = x_count;
  launch(runtime, shares, [=](i64 block, int) {
    blur_share(block, image, out, share_size, iterations, row_length, streams_out, w, out_shape1);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* image = (const f32*)arguments[0];
  const i64 h = i64(arguments[1]);
  const i64 w = i64(arguments[2]);
  f32* out = (f32*)arguments[5];
  const i64 out_shape0 = i64(arguments[6]);
  const i64 out_shape1 = i64(arguments[7]);
  if (((h * w) | w | h) >= 1 << 30) return status_guard_failed;
  if (((out_shape0 * out_shape1) | out_shape1 | out_shape0) >= 1 << 30) return status_guard_failed;
  const Span image_span = {u64(image), u64(image + h * w)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1)};
  if (overlap(image_span, out_span)) return status_guard_failed;
  if (h > wrapping_add_i64(out_shape0, 1)) return status_guard_failed;
  if (w > wrapping_add_i64(out_shape1, 1)) return status_guard_failed;
  blur(runtime, image, h, w, out, out_shape0, out_shape1);
  return runtime->failed ? status_fault : status_done;
}
