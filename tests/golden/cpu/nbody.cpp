// nbody(position: f32[:, :], mass: f32[:], acceleration: f32[:, :]), from nbody.py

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

static inline i64 wrapping_sub_i64(i64 a, i64 b) {
  return i64(u64(a) - u64(b));
}

static inline i64 max_i64(i64 a, i64 b) {
  return b > a ? b : a;
}

static inline f32x8 load_f32x8(const void* p) {
  f32x8 value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}

static inline f32x8 broadcast_f32x8(f32 a) {
  return f32x8{a, a, a, a, a, a, a, a};
}

static inline f32x8 sqrt_f32x8(f32x8 a) {
  f32x8 result;
  asm("vsqrtps %1, %0" : "=x"(result) : "x"(a));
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
static void nbody_share(i64 block_idx, const f32* __restrict__ position,
    const f32* __restrict__ mass, f32* __restrict__ acceleration, i64 mass_len, i64 share_size,
    i64 position_shape1, i64 acceleration_shape1) {
  const i64 begin = block_idx * share_size;
  const i64 end = min_i64(begin + share_size, mass_len);
  const i64 i_whole = max_i64(wrapping_sub_i64(end, begin), 0) < 16 ? begin : end;
  for (i64 i_next = begin; i_next < i_whole; i_next += 16) {
    const i64 i = min_i64(i_next, end - 16);
    f32x8 ax_0 = f32x8{};
    f32x8 ax_1 = f32x8{};
    f32x8 ay_0 = f32x8{};
    f32x8 ay_1 = f32x8{};
    f32x8 az_0 = f32x8{};
    f32x8 az_1 = f32x8{};
    const f32x8 position_item_0 = load_f32x8(position + i);
    const f32x8 position_item_1 = load_f32x8(position + (i + 8));
    const f32x8 position_item_0_2 = load_f32x8(position + (position_shape1 + i));
    const f32x8 position_item_1_2 = load_f32x8(position + (position_shape1 + i + 8));
    const f32x8 position_item_0_3 = load_f32x8(position + (2 * position_shape1 + i));
    const f32x8 position_item_1_3 = load_f32x8(position + (2 * position_shape1 + i + 8));
    for (i64 j = 0; j < mass_len; ++j) {
      const f32x8 position_item_lanes = broadcast_f32x8(position[j]);
      const f32x8 dx_0 = position_item_lanes - position_item_0;
      const f32x8 dx_1 = position_item_lanes - position_item_1;
      const f32x8 position_item_lanes_2 = broadcast_f32x8(position[position_shape1 + j]);
      const f32x8 dy_0 = position_item_lanes_2 - position_item_0_2;
      const f32x8 dy_1 = position_item_lanes_2 - position_item_1_2;
      const f32x8 position_item_lanes_3 = broadcast_f32x8(position[2 * position_shape1 + j]);
      const f32x8 dz_0 = position_item_lanes_3 - position_item_0_3;
      const f32x8 dz_1 = position_item_lanes_3 - position_item_1_3;
      const f32x8 r2_0 = dx_0 * dx_0 + dy_0 * dy_0 + dz_0 * dz_0 + 0.01f;
      const f32x8 r2_1 = dx_1 * dx_1 + dy_1 * dy_1 + dz_1 * dz_1 + 0.01f;
      const f32x8 mass_item_lanes = broadcast_f32x8(mass[j]);
      const f32x8 pull_0 = mass_item_lanes / (r2_0 * sqrt_f32x8(r2_0));
      const f32x8 pull_1 = mass_item_lanes / (r2_1 * sqrt_f32x8(r2_1));
      ax_0 += dx_0 * pull_0;
      ax_1 += dx_1 * pull_1;
      ay_0 += dy_0 * pull_0;
      ay_1 += dy_1 * pull_1;
      az_0 += dz_0 * pull_0;
      az_1 += dz_1 * pull_1;
    }
    store_f32x8(acceleration + i, ax_0);
    store_f32x8(acceleration + (i + 8), ax_1);
    store_f32x8(acceleration + (acceleration_shape1 + i), ay_0);
    store_f32x8(acceleration + (acceleration_shape1 + i + 8), ay_1);
    store_f32x8(acceleration + (2 * acceleration_shape1 + i), az_0);
    store_f32x8(acceleration + (2 * acceleration_shape1 + i + 8), az_1);
  }
  for (i64 i = i_whole; i < end; i += 8) {
    const boolx8 inside = i32x8{0, 1, 2, 3, 4, 5, 6, 7} < i32(min_i64(end - i, 8));
    f32x8 ax = f32x8{};
    f32x8 ay = f32x8{};
    f32x8 az = f32x8{};
    const f32x8 position_item = masked_load_f32x8(position + i, inside);
    const f32x8 position_item_2 = masked_load_f32x8(position + (position_shape1 + i), inside);
    const f32x8 position_item_3 = masked_load_f32x8(position + (2 * position_shape1 + i), inside);
    for (i64 j = 0; j < mass_len; ++j) {
      const f32x8 dx = position[j] - position_item;
      const f32x8 dy = position[position_shape1 + j] - position_item_2;
      const f32x8 dz = position[2 * position_shape1 + j] - position_item_3;
      const f32x8 r2 = dx * dx + dy * dy + dz * dz + 0.01f;
      const f32x8 pull = mass[j] / (r2 * sqrt_f32x8(r2));
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    masked_store_f32x8(acceleration + i, ax, inside);
    masked_store_f32x8(acceleration + (acceleration_shape1 + i), ay, inside);
    masked_store_f32x8(acceleration + (2 * acceleration_shape1 + i), az, inside);
  }
}

static void nbody(Runtime* runtime, const f32* __restrict__ position, i64 position_shape1,
    const f32* __restrict__ mass, i64 mass_len, f32* __restrict__ acceleration,
    i64 acceleration_shape1) {
  const f64 work = f64(mass_len) * ((6.0 + f64(max_i64(mass_len, 0)) * 33.0 + 1.0) * 0.125);
  const i64 shares_wanted = max_i64(i64(min_f64(256.0,
              min_f64(work * 3.0517578125e-05 + 0.5, work * 7.62939453125e-06 + 8.0))) *
          2,
      1);
  const i64 share_size = ((max_i64(mass_len, 1) - 1) / (shares_wanted * 16) + 1) * 16;
  const i64 shares = (mass_len + (share_size - 1)) / share_size;
  launch(runtime, shares, [=](i64 block, int) {
    nbody_share(block, position, mass, acceleration, mass_len, share_size, position_shape1,
        acceleration_shape1);
  });
}

extern "C" __attribute__((visibility("default")))
int dslc_entry(Runtime* runtime, const Word* arguments, Word*) {
  const f32* position = (const f32*)arguments[0];
  const i64 position_shape0 = i64(arguments[1]);
  const i64 position_shape1 = i64(arguments[2]);
  const f32* mass = (const f32*)arguments[5];
  const i64 mass_len = i64(arguments[6]);
  f32* acceleration = (f32*)arguments[8];
  const i64 acceleration_shape0 = i64(arguments[9]);
  const i64 acceleration_shape1 = i64(arguments[10]);
  if (((position_shape0 * position_shape1) | position_shape1 | position_shape0) >= 1 << 30)
      return status_guard_failed;
  if (mass_len >= 1 << 30) return status_guard_failed;
  if (((acceleration_shape0 * acceleration_shape1) | acceleration_shape1 | acceleration_shape0) >=
          1 << 30)
      return status_guard_failed;
  const Span position_span = {u64(position), u64(position + position_shape0 * position_shape1)};
  const Span acceleration_span =
      {u64(acceleration), u64(acceleration + acceleration_shape0 * acceleration_shape1)};
  if (overlap(position_span, acceleration_span)) return status_guard_failed;
  const Span mass_span = {u64(mass), u64(mass + mass_len)};
  if (overlap(mass_span, acceleration_span)) return status_guard_failed;
  if (3 > position_shape0) return status_guard_failed;
  if (3 > acceleration_shape0) return status_guard_failed;
  if (mass_len > position_shape1) return status_guard_failed;
  if (mass_len > acceleration_shape1) return status_guard_failed;
  nbody(runtime, position, position_shape1, mass, mass_len, acceleration, acceleration_shape1);
  return runtime->failed ? status_fault : status_done;
}
