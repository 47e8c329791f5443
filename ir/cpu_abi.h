// The interface between a compiled CPU kernel and the runtime that calls it.
//
// A kernel exports `int dslc_entry(Runtime*, const Word* arguments, Word* results)`.
// A scalar takes one word, in its low bytes; narrow floats travel as `float`.
// An array argument takes its address, its extents, then its strides in bytes.
// An array result takes the address of the argument or allocation that it lies in, its offset from
// there in bytes, its extents, then its strides in bytes. The caller releases a returned allocation.
//
// The runtime may abandon a kernel at any instruction, so a kernel holds nothing but what the runtime gave it.
typedef unsigned long long Word;

enum Status { status_done, status_guard_failed, status_fault };

struct Runtime {
  int workers;          // `worker` below is always less than this
  volatile int failed;  // set by `fault`, and by an `allocate` that returns null
  // Runs every block and waits. A single block runs on the caller. Blocks after a failed one may be skipped.
  void (*launch)(Runtime*, long long blocks, void (*run)(void* closure, long long block, int worker),
                 void* closure);
  void* (*allocate)(Runtime*, long long bytes);  // aligned to 64; a block releases all that it allocates
  void (*release)(Runtime*, void* memory);
  // Of several faults, the one from the lowest block is reported.
  void (*fault)(Runtime*, int site, const Word* values, int count);
  void (*print)(Runtime*, int site, const Word* values, int count);
  // One lock for the whole process. Its holder asks nothing else of the runtime. Being given the
  // element keeps the compiler from moving accesses past them, as it could those to a `__restrict__` array.
  void (*lock)(Runtime*, void* element);
  void (*unlock)(Runtime*, void* element);
};
