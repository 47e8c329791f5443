// saxpy(a: f32, x: f32[:], y: f32[:], out: f32[:]), from saxpy.py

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
typedef f32 f32x8 __attribute__((vector_size(32)));

// Streaming stores are weakly ordered, so a function that makes them waits for them as it ends.
struct StoreFence {
  ~StoreFence() { asm volatile("sfence" ::: "memory"); }
};

static inline i64 min_i64(i64 a, i64 b) {
  return b < a ? b : a;
}

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline i64 wrapping_neg_i64(i64 a) {
  return i64(-u64(a));
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline f32x8 masked_load_f32x8(const void* p, boolx8 mask) {
  f32x8 value;
  asm("vmaskmovps %1, %2, %0" : "=x"(value) : "m"(*(const char(*)[32])p), "x"(mask));
  return value;
}

static inline void masked_store_f32x8(void* p, f32x8 value, boolx8 mask) {
  asm("vmaskmovps %1, %2, %0" : "+m"(*(char(*)[32])p) : "x"(value), "x"(mask));
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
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
static void saxpy_share(i64 block_idx, f32 a, const f32* x, const f32* y, f32* out, i64 x_len,
    i64 share_size, bool streams_out) {
  const StoreFence fence;
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, x_len);
  const bool streams = streams_out && wrapping_sub_i64(end, begin) >= 64;
  const i64 i_aligned = begin + (streams ? (wrapping_neg_i64(i64(out + begin)) & 63) / 4 : 0);
  for (i64 i = begin; i < i_aligned; i += 8) {
    const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(i_aligned - i, 8));
    masked_store_f32x8(out + i,
        a * masked_load_f32x8(x + i, inside) + masked_load_f32x8(y + i, inside), inside);
  }
  const i64 i_whole = i_aligned + max_i64(wrapping_sub_i64(end, i_aligned), 0) / 16 * 16;
  for (i64 i = i_aligned; i < i_whole; i += 16) {
    if (streams) {
      prefetch(x + (i + 8), 4096, 1);
    }
    const f32x8 x_item_1 = load_f32x8(x + (i + 8));
    if (streams) {
      prefetch(y + (i + 8), 4096, 1);
    }
    const f32x8 y_item_1 = load_f32x8(y + (i + 8));
    const f32x8 a_lanes = broadcast_f32x8(a);
    stream_f32x8(out + i, a_lanes * load_f32x8(x + i) + load_f32x8(y + i), streams);
    stream_f32x8(out + (i + 8), a_lanes * x_item_1 + y_item_1, streams);
  }
  for (i64 i = i_whole; i < end; i += 8) {
    const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(end - i, 8));
    masked_store_f32x8(out + i,
        a * masked_load_f32x8(x + i, inside) + masked_load_f32x8(y + i, inside), inside);
  }
}

static void saxpy(Runtime* runtime, f32 a, const f32* x, i64 x_len, const f32* y, f32* out,
    i64 out_len) {
  const i64 out_address = i64(out);
  const bool streams_out = out_len > 0x400000 && out_address != i64(x) && out_address != i64(y);
  const f64 work = f64(x_len) * 0.75;
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(x_len, 1) - 1) / (shares_wanted * 16) + 1) * 16;
  const i64 shares = (x_len + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    saxpy_share(block, a, x, y, out, x_len, share_size, streams_out);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32 a = __builtin_bit_cast(f32, u32(arguments[0]));
  const f32* x = (const f32*)arguments[1];
  const i64 x_len = i64(arguments[2]);
  const f32* y = (const f32*)arguments[4];
  const i64 y_len = i64(arguments[5]);
  f32* out = (f32*)arguments[7];
  const i64 out_len = i64(arguments[8]);
  if (x_len >= 1 << 30) return status_guard_failed;
  if (y_len >= 1 << 30) return status_guard_failed;
  if (out_len >= 1 << 30) return status_guard_failed;
  const Span x_span = {u64(x), u64(x + x_len)};
  const Span out_span = {u64(out), u64(out + out_len)};
  if (overlap(x_span, out_span) && (x != out || x_len != out_len)) return status_guard_failed;
  const Span y_span = {u64(y), u64(y + y_len)};
  if (overlap(y_span, out_span) && (y != out || y_len != out_len)) return status_guard_failed;
  if (x_len > y_len) return status_guard_failed;
  if (x_len > out_len) return status_guard_failed;
  saxpy(runtime, a, x, x_len, y, out, out_len);
  return runtime->failed ? status_fault : status_done;
}
