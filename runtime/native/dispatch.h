// A warm call: replays the reads that compiling made, and runs the variant whose expectations they meet.
//
// A test here may turn away a value whose fingerprint is right, which costs only time. It must never
// accept one whose fingerprint is wrong.
#pragma once
#include "invoke.h"

namespace dispatch {

// These mirror `Step` in captures.py, `Layout` in types.py and `Match` in device.py.
enum Step : Index { step_kernel, step_argument, step_global, step_cell, step_attribute, step_item };
enum Layout : Index { contiguous, rows, columns, strided, bytes, any_layout };
enum Match : Index {
  match_type, match_length, match_identity, match_equal, match_bits, match_code, match_array, match_keys,
  match_missing
};

// One read, and what it must find. Its objects are borrowed from the route.
struct Probe {
  Step step;
  Index parent;
  Object* key;
  Index position;  // the key, for an argument or a cell
  Match match;
  Object* type;
  Object* model;  // the value, code, dtype or keys to compare with
  Index size;     // a length, or the bytes of a scalar or element
  Index rank;
  Layout layout;
  Index twin;  // the first read that found this very object, or -1 where that does not matter
};

// A dispatcher and a route, as Python hands them over, are tuples of these.
enum DispatcherPart { part_miss, part_arity, part_routes };
enum RoutePart { part_probes, part_executables };

static Object* builtins_name;
static int recordings;  // of graphs, during which each call must go through Python

static Object* find_global(Object* function, Object* name) {
  Object* globals = PyFunction_GetGlobals(function);
  if (!globals) return nullptr;
  if (Object* value = PyDict_GetItemWithError(globals, name)) return retain(value);
  if (FUNCTION_BUILTINS_AT) {
    Object* builtins = *reinterpret_cast<Object**>(reinterpret_cast<char*>(function) + FUNCTION_BUILTINS_AT);
    if (builtins->type == &PyDict_Type) return retain(PyDict_GetItemWithError(builtins, name));
  }
  Object* builtins = PyObject_GetAttr(function, builtins_name);
  Object* value = builtins ? PyObject_GetItem(builtins, name) : nullptr;
  Py_DecRef(builtins);
  return value;
}

static Object* find_attribute(Object* owner, Object* name) {
  Object* value = owner->type == &PyModule_Type ? PyDict_GetItemWithError(PyModule_GetDict(owner), name) : nullptr;
  return value ? retain(value) : PyObject_GetAttr(owner, name);
}

static Object* find_in_cell(Object* function, Index number) {
  Object* closure = PyFunction_GetClosure(function);
  Object* cell = closure && number < tuple_size(closure) ? tuple_item(closure, number) : nullptr;
  return cell ? PyCell_Get(cell) : nullptr;
}

// The caller keeps these alive.
static bool is_borrowed(const Probe& probe) { return probe.step == step_kernel || probe.step == step_argument; }

// A new reference unless it is borrowed, or null where there is nothing to find.
static Object* follow(const Probe& probe, Object* const* arguments, Object* const* values) {
  switch (probe.step) {
    case step_kernel: return probe.key;
    case step_argument: return arguments[probe.position];
    case step_global: return find_global(values[probe.parent], probe.key);
    case step_cell: return find_in_cell(values[probe.parent], probe.position);
    case step_attribute: return find_attribute(values[probe.parent], probe.key);
    case step_item: return PyObject_GetItem(values[probe.parent], probe.key);
  }
  return nullptr;
}

// As `layout_of` in strides.py, for elements whose size is a power of two.
static Layout layout_of(const Array& array, Index size) {
  Index offsets = reinterpret_cast<Index>(array.data);
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.shape[axis] == 0) return contiguous;
    if (array.shape[axis] > 1) offsets |= array.strides[axis];
  }
  if (offsets & (size - 1)) return bytes;
  if (array.flags & Array::c_contiguous) return contiguous;
  const int last = array.rank - 1;
  if (array.shape[last] == 1 || array.strides[last] == size) return rows;
  return array.shape[0] == 1 || array.strides[0] == size ? columns : strided;
}

static bool equal(Object* a, Object* b) { return a == b || PyObject_RichCompareBool(a, b, compare_equal) > 0; }

static bool fits(const Probe& probe, const Array& array) {
  return array.rank == probe.rank && equal(array.dtype, probe.model) &&
         (probe.layout == any_layout || layout_of(array, probe.size) == probe.layout);
}

static bool has_keys(const Probe& probe, Object* dict) {
  if (PyObject_Size(dict) != probe.size) return false;
  Object* key;
  for (Index position = 0, n = 0; PyDict_Next(dict, &position, &key, nullptr); ++n) {
    if (n == probe.size || !equal(key, tuple_item(probe.model, n))) return false;
  }
  return true;
}

static bool matches(const Probe& probe, Object* value) {
  if (value->type != probe.type) return false;
  switch (probe.match) {
    case match_type: return true;
    case match_length: return PyObject_Size(value) == probe.size;
    case match_identity: return value == probe.model;
    case match_equal: return equal(value, probe.model);
    case match_bits: return __builtin_memcmp(value->payload(), probe.model->payload(), probe.size) == 0;
    case match_code: return PyFunction_GetCode(value) == probe.model;
    case match_array: return fits(probe, *static_cast<Array*>(value));
    case match_keys: return has_keys(probe, value);
    case match_missing: return false;
  }
  return false;
}

static Index first_place(Object* const* values, Object* value) {
  Index place = 0;
  while (values[place] != value) ++place;
  return place;
}

// Whether every probe finds what it expects. Either way, the caller releases the `found` values.
static bool replay(const Table<Probe>& probes, Object* const* arguments, Object** values, Index& found) {
  for (const Probe& probe : probes) {
    Object* value = follow(probe, arguments, values);
    if (!value) {
      if (probe.match != match_missing) return false;
      PyErr_Clear();
      values[found++] = retain(&_Py_NoneStruct);
      continue;
    }
    values[found++] = value;
    if (!matches(probe, value)) return false;
    if (probe.twin >= 0 && first_place(values, value) != probe.twin) return false;
  }
  return true;
}

static bool run_first_version(Object* executables, Object* const* values, Index count, Object*& result) {
  for (Index n = 0; n < tuple_size(executables); ++n) {
    const invoke::Outcome outcome = invoke::run(tuple_item(executables, n), values, count, result);
    if (outcome != invoke::guard_failed) return outcome == invoke::ran;
  }
  return false;
}

static bool try_route(Object* route, Object* const* arguments, Object*& result) {
  const Table<Probe> probes(tuple_item(route, part_probes));
  Object** values = static_cast<Object**>(__builtin_alloca(probes.count * sizeof(Object*)));
  Index found = 0;
  const bool ran = replay(probes, arguments, values, found) &&
                   run_first_version(tuple_item(route, part_executables), values, found, result);
  if (!ran) PyErr_Clear();  // Python makes the failed read again, and reports it
  while (found-- > 0) {
    if (!is_borrowed(probes.records[found])) Py_DecRef(values[found]);
  }
  return ran;
}

static Object* call(Object* dispatcher, Object* const* arguments, Index count, Object* keywords) {
  int overflow;
  const Index arity = PyLong_AsLongLongAndOverflow(tuple_item(dispatcher, part_arity), &overflow);
  if (!keywords && count == arity && !recordings) {
    Object* routes = tuple_item(dispatcher, part_routes);
    Object* result;
    for (Index n = 0; n < tuple_size(routes); ++n) {
      if (try_route(tuple_item(routes, n), arguments, result)) return result;
    }
  }
  return PyObject_Vectorcall(tuple_item(dispatcher, part_miss), arguments, count, keywords);
}

static Method method = {"dispatch", call};

}  // namespace dispatch

extern "C" Object* dslc_dispatcher(Object* parts) {
  if (!dispatch::builtins_name) dispatch::builtins_name = PyUnicode_InternFromString("__builtins__");
  return dispatch::builtins_name ? PyCFunction_NewEx(&dispatch::method, parts, nullptr) : nullptr;
}

extern "C" void dslc_note_recordings(int count) { dispatch::recordings = count; }
