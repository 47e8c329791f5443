// mandelbrot(re: f32[:], im: f32[:], out: i32[:, :]), from mandelbrot.py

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

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline i32x8 broadcast_i32x8(i32 a) {
  return i32x8{a, a, a, a, a, a, a, a};
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline u32 bits_of_boolx8(boolx8 mask) {
  u32 bits;
  asm("vpmovmskb %1, %0" : "=r"(bits) : "x"(mask));
  return bits;
}

static inline bool any_boolx8(boolx8 mask) {
  return bits_of_boolx8(mask) != 0;
}

static inline i32x8 wrapping_add_i32x8(i32x8 a, i32x8 b) {
  return i32x8(u32x8(a) + u32x8(b));
}

static inline i32x8 select_i32x8(boolx8 mask, i32x8 a, i32x8 b) {
  return mask < 0 ? a : b;
}

static inline void store_i32x8(void* p, i32x8 value) {
  __builtin_memcpy(p, &value, sizeof value);
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline void masked_store_i32x8(void* p, i32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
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
static void mandelbrot_share(i64 block_idx, const f32* __restrict__ re, const f32* __restrict__ im,
    i32* __restrict__ out, i64 re_len, i64 share_size, i64 iterations, i64 out_shape1) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, iterations);
  for (i64 row = begin / re_len; row < (end - 1) / re_len + 1; ++row) {
    const i64 first = max_i64(begin - row * re_len, 0);
    const i64 last = min_i64(end - row * re_len, re_len);
    const i64 x_whole = max_i64(wrapping_sub_i64(last, first), 0) < 16 ? first : last;
    for (i64 x_next = first; x_next < x_whole; x_next += 16) {
      const i64 x = min_i64(x_next, last - 16);
      f32x8 a_0 = f32x8{};
      f32x8 a_1 = f32x8{};
      f32x8 b_0 = f32x8{};
      f32x8 b_1 = f32x8{};
      i32x8 steps_0 = i32x8{};
      i32x8 steps_1 = i32x8{};
      const f32x8 re_item_0 = load_f32x8(re + x);
      const f32x8 re_item_1 = load_f32x8(re + (x + 8));
      const f32 im_item = im[row];
      boolx8 alive_0 = ~boolx8{};
      boolx8 alive_1 = ~boolx8{};
      while (true) {
        const f32x8 a_0_squared = a_0 * a_0;
        const f32x8 b_0_squared = b_0 * b_0;
        alive_0 = alive_0 & ((steps_0 < 256) & (a_0_squared + b_0_squared <= 4.0f));
        const f32x8 a_1_squared = a_1 * a_1;
        const f32x8 b_1_squared = b_1 * b_1;
        alive_1 = alive_1 & ((steps_1 < 256) & (a_1_squared + b_1_squared <= 4.0f));
        if (!any_boolx8(alive_0 | alive_1)) {
          break;
        }
        const f32x8 im_item_lanes = broadcast_f32x8(im_item);
        const f32x8 next_b_0 = 2.0f * a_0 * b_0 + im_item_lanes;
        const f32x8 next_b_1 = 2.0f * a_1 * b_1 + im_item_lanes;
        a_0 = a_0_squared - b_0_squared + re_item_0;
        a_1 = a_1_squared - b_1_squared + re_item_1;
        b_0 = next_b_0;
        b_1 = next_b_1;
        steps_0 = select_i32x8(alive_0, wrapping_add_i32x8(steps_0, broadcast_i32x8(1)), steps_0);
        steps_1 = select_i32x8(alive_1, wrapping_add_i32x8(steps_1, broadcast_i32x8(1)), steps_1);
      }
      store_i32x8(out + (row * out_shape1 + x), steps_0);
      store_i32x8(out + (row * out_shape1 + x + 8), steps_1);
    }
    for (i64 x = x_whole; x < last; x += 8) {
      const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(last - x, 8));
      f32x8 a = f32x8{};
      f32x8 b = f32x8{};
      i32x8 steps = i32x8{};
      const f32x8 re_item = masked_load_f32x8(re + x, inside);
      const f32 im_item = im[row];
      boolx8 alive = inside;
      while (true) {
        const f32x8 a_squared = a * a;
        const f32x8 b_squared = b * b;
        alive = alive & ((steps < 256) & (a_squared + b_squared <= 4.0f));
        if (!any_boolx8(alive)) {
          break;
        }
        const f32x8 next_b = 2.0f * a * b + im_item;
        a = a_squared - b_squared + re_item;
        b = next_b;
        steps = select_i32x8(alive, wrapping_add_i32x8(steps, broadcast_i32x8(1)), steps);
      }
      masked_store_i32x8(out + (row * out_shape1 + x), steps, inside);
    }
  }
}

static void mandelbrot(Runtime* runtime, const f32* __restrict__ re, i64 re_len,
    const f32* __restrict__ im, i64 im_len, i32* __restrict__ out, i64 out_shape1) {
  const i64 iterations = im_len * re_len;
  const f64 work = f64(iterations) * 1025.375;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(iterations, 1) - 1) / (shares_wanted * 16) + 1) * 16;
  const i64 shares = (iterations + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    mandelbrot_share(block, re, im, out, re_len, share_size, iterations, out_shape1);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* re = (const f32*)arguments[0];
  const i64 re_len = i64(arguments[1]);
  const f32* im = (const f32*)arguments[3];
  const i64 im_len = i64(arguments[4]);
  i32* out = (i32*)arguments[6];
  const i64 out_shape0 = i64(arguments[7]);
  const i64 out_shape1 = i64(arguments[8]);
  if (re_len >= 1 << 30) return status_guard_failed;
  if (im_len >= 1 << 30) return status_guard_failed;
  if (((out_shape0 * out_shape1) | out_shape1 | out_shape0) >= 1 << 30) return status_guard_failed;
  const Span re_span = {u64(re), u64(re + re_len)};
  const Span out_span = {u64(out), u64(out + out_shape0 * out_shape1)};
  if (overlap(re_span, out_span)) return status_guard_failed;
  const Span im_span = {u64(im), u64(im + im_len)};
  if (overlap(im_span, out_span)) return status_guard_failed;
  if (im_len > out_shape0) return status_guard_failed;
  if (re_len > out_shape1) return status_guard_failed;
  mandelbrot(runtime, re, re_len, im, im_len, out, out_shape1);
  return runtime->failed ? status_fault : status_done;
}
