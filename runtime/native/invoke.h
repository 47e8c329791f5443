// Calls a compiled kernel with Python values: packs them, drops the GIL, and builds the result.
#pragma once
#include "interrupts.h"

namespace invoke {

constexpr Index max_extent = 1L << 56;
constexpr Size most_elements_of_small_call = 1 << 16;
constexpr int most_prints_of_broken_call = 1000;

// These mirror their namesakes in tables.py.
enum Form : Index { form_array, form_bool, form_int, form_float, form_narrow, form_numpy, form_tuple, form_none };

struct Argument {
  Form form;
  Index source;
  Index size;  // of a NumPy scalar
  Index written;
};

// Results come in prefix order. With an empty table, Python builds them.
struct Result {
  Form form;
  Index size;    // a NumPy scalar's bytes, a tuple's length or an array's rank
  Object* type;  // a NumPy scalar's class, or an array's dtype
};

struct Entry {
  int (*function)(Runtime*, const Word* arguments, Word* results);
  Index argument_words, result_words;
};

// An executable, as Python hands it over, is a tuple of these.
enum Part { part_entry, part_arguments, part_results, part_finish };

// Packs one argument and returns where the next goes, or null if the kernel cannot take it.
static Word* pack_array(const Array& array, bool written, Word* words) {
  if (written && !(array.flags & Array::writeable)) return nullptr;
  *words++ = reinterpret_cast<Word>(array.data);
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.shape[axis] >= max_extent) return nullptr;
    words[axis] = array.shape[axis];
    words[array.rank + axis] = array.strides[axis];
  }
  return words + 2 * array.rank;
}

static Word* pack(const Argument& argument, Object* value, Word* words) {
  if (argument.form == form_array) return pack_array(*static_cast<Array*>(value), argument.written, words);
  int overflow = false;
  *words = 0;
  if (argument.form == form_bool) {
    *words = PyObject_IsTrue(value) > 0;
  } else if (argument.form == form_int) {
    *words = PyLong_AsLongLongAndOverflow(value, &overflow);
  } else if (argument.form == form_narrow) {
    const float widened = PyFloat_AsDouble(value);
    __builtin_memcpy(words, &widened, sizeof widened);
  } else {
    __builtin_memcpy(words, value->payload(), argument.size);
  }
  return overflow ? nullptr : words + 1;
}

// An array over memory that the kernel allocated, which goes when the array and its views have gone.
static Object* build_array(const Result& result, const Word*& words) {
  char* const base = reinterpret_cast<char*>(words[0]);
  char* const data = base + static_cast<Index>(words[1]);
  const Index* const shape = reinterpret_cast<const Index*>(words + 2);
  words += 2 + 2 * result.size;
  const auto release = [](Object* capsule) { memory::release(PyCapsule_GetPointer(capsule, nullptr)); };
  Object* owner = PyCapsule_New(base, nullptr, release);
  if (!owner) {
    memory::release(base);
    return nullptr;
  }
  Object* array = numpy.new_array(retain(result.type), result.size, shape, shape + result.size, data);
  if (array && numpy.set_base(array, owner)) return array;
  Py_DecRef(array ? array : owner);
  return nullptr;
}

// Whether an array among the results lies in an argument.
static bool returns_argument(const Table<Result>& table, const Word* words, const Table<Argument>& arguments,
                             Object* const* values) {
  for (const Result& result : table) {
    if (result.form == form_tuple || result.form == form_none) continue;
    if (result.form != form_array) {
      ++words;
      continue;
    }
    for (const Argument& argument : arguments) {
      const Array* array = static_cast<Array*>(values[argument.source]);
      if (argument.form == form_array && reinterpret_cast<Word>(array->data) == *words) return true;
    }
    break;  // tables.py leaves the table empty if there are two arrays
  }
  return false;
}

static Object* build(const Result*& next, const Word*& words) {
  const Result& result = *next++;
  if (result.form == form_array) return build_array(result, words);
  if (result.form == form_none) return retain(&_Py_NoneStruct);
  if (result.form == form_tuple) {
    Object* tuple = PyTuple_New(result.size);
    for (Index n = 0; tuple && n < result.size; ++n) {
      Object* item = build(next, words);
      if (!item) {
        Py_DecRef(tuple);
        return nullptr;
      }
      PyTuple_SetItem(tuple, n, item);
    }
    return tuple;
  }
  const Word word = *words++;
  if (result.form == form_bool) return PyBool_FromLong(word & 0xff);
  if (result.form == form_int) return PyLong_FromLongLong(word);
  if (result.form == form_float) return PyFloat_FromDouble(__builtin_bit_cast(double, word));
  Object* scalar = PyType_GenericAlloc(result.type, 0);
  if (scalar) __builtin_memcpy(scalar->payload(), &word, result.size);
  return scalar;
}

// Leaves faults, prints and the rarer results to Python.
static Object* finish(Object* finisher, const services::Call& call, Object* const* values, Index count,
                      const Word* results, Index result_words) {
  Object* tuple = PyTuple_New(count);
  if (!tuple) return nullptr;
  for (Index n = 0; n < count; ++n) PyTuple_SetItem(tuple, n, retain(values[n]));
  return PyObject_CallFunction(finisher, "NNNi", tuple,
                               PyBytes_FromStringAndSize(results, result_words * sizeof(Word)),
                               PyBytes_FromStringAndSize(call.journal, call.journal_bytes), call.lack);
}

// An endless loop may have printed millions of lines.
static void keep_first_prints(services::Call& call) {
  Size kept = 0;
  for (int n = 0; n < most_prints_of_broken_call && kept < call.journal_bytes; ++n) {
    const auto& record = *reinterpret_cast<services::Record*>(call.journal + kept);
    if (record.event != services::event_print) break;
    kept += sizeof record + record.count * sizeof(Word);
  }
  call.journal_bytes = kept;
}

// The exception of the signal's handler stands.
static Object* finish_interrupted(Object* finisher, services::Call& call, Object* const* values, Index count) {
  Object *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  keep_first_prints(call);
  call.lack = services::lack_none;
  Py_DecRef(finish(finisher, call, values, count, nullptr, 0));
  PyErr_Restore(type, value, traceback);
  return nullptr;
}

// Dropping the GIL is a good part of a small call's time, and of no use while Python has no other thread.
static bool keeps_lock(const Table<Argument>& arguments, Object* const* values) {
  for (const Argument& argument : arguments) {
    if (argument.form != form_array) continue;
    const Array& array = *static_cast<Array*>(values[argument.source]);
    Size count = 1;
    for (int axis = 0; axis < array.rank; ++axis) count *= array.shape[axis];
    if (count > most_elements_of_small_call) return false;
  }
  return !PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get()));
}

enum Outcome { ran, guard_failed, refused };

// `values` holds what each read found. If the kernel ran, `result` is its result, or null after an error.
static Outcome run(Object* executable, Object* const* values, Index count, Object*& result) {
  const Entry& entry = *Table<Entry>(tuple_item(executable, part_entry)).begin();
  Word* const arguments =
      static_cast<Word*>(__builtin_alloca((entry.argument_words + entry.result_words + 1) * sizeof(Word)));
  Word* results = arguments;
  const Table<Argument> passed(tuple_item(executable, part_arguments));
  for (const Argument& argument : passed) {
    results = pack(argument, values[argument.source], results);
    if (!results) return refused;
  }

  interrupts::Call call;
  if (!keeps_lock(passed, values)) call.released_thread = PyEval_SaveThread();
  const int status = interrupts::run(call, entry.function, arguments, results);
  if (call.released_thread) PyEval_RestoreThread(call.released_thread);
  if (status == status_guard_failed) return guard_failed;

  const Table<Result> returned(tuple_item(executable, part_results));
  if (call.failed || call.journal_bytes || !returned.count || returns_argument(returned, results, passed, values)) {
    Object* finisher = tuple_item(executable, part_finish);
    if (call.lack == services::lack_journal) keep_first_prints(call);
    result = call.was_interrupted()
                 ? finish_interrupted(finisher, call, values, count)
                 : finish(finisher, call, values, count, results, call.failed ? 0 : entry.result_words);
  } else {
    const Result* first = returned.begin();
    const Word* words = results;
    result = build(first, words);
  }
  return ran;
}

// `executable(*values)`, which gives NotImplemented if the kernel did not run.
static Object* call(Object* executable, Object* const* values, Index count, Object*) {
  Object* result;
  return run(executable, values, count, result) == ran ? result : retain(&_Py_NotImplementedStruct);
}

static Method method = {"invoke", call};

}  // namespace invoke

extern "C" Object* dslc_invoker(Object* executable) {
  return PyCFunction_NewEx(&invoke::method, executable, nullptr);
}
