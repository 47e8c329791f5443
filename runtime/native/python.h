// What we use of CPython and NumPy, declared by hand.
//
// All are of the stable ABI of Python 3.12, except those that look into functions, cells and threads. All are
// public in every CPython since 3.11. The running interpreter gives the sizes in capitals: see library.py.
#pragma once
#include "system.h"

typedef long Index;  // Py_ssize_t

struct Object {
  char counts[OBJECT_HEADER_BYTES - sizeof(void*)];
  Object* type;

  // Where a Python float or a NumPy scalar keeps its value.
  void* payload() { return this + 1; }
};

// A warm call reads a dozen items, which is too many to call a function for each.
inline Index tuple_size(Object* tuple) { return *static_cast<Index*>(tuple->payload()); }
inline Object* tuple_item(Object* tuple, Index n) {
  return reinterpret_cast<Object**>(reinterpret_cast<char*>(tuple) + TUPLE_HEADER_BYTES)[n];
}

// The start of PyArrayObject, which NumPy 1 and 2 share.
struct Array : Object {
  static constexpr int c_contiguous = 0x1, writeable = 0x400;

  char* data;
  int rank;
  Index* shape;
  Index* strides;
  Object* base;
  Object* dtype;
  int flags;
};

// PyMethodDef, for METH_FASTCALL | METH_KEYWORDS.
struct Method {
  const char* name;
  Object* (*function)(Object* self, Object* const* arguments, Index count, Object* keywords);
  int flags = 0x80 | 0x2;
  const char* doc = nullptr;
};

constexpr int compare_equal = 2;

extern "C" {
extern Object _Py_NoneStruct, _Py_NotImplementedStruct, PyDict_Type, PyModule_Type;
extern Object* PyExc_RuntimeError;
void Py_IncRef(Object*);
void Py_DecRef(Object*);
void PyErr_Clear();
int PyErr_CheckSignals();
void PyErr_SetString(Object* type, const char* text);
void PyErr_Fetch(Object** type, Object** value, Object** traceback);
void PyErr_Restore(Object* type, Object* value, Object* traceback);
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
void* PyInterpreterState_Get();
void* PyInterpreterState_ThreadHead(void* interpreter);
void* PyThreadState_Next(void* thread);
Object* PyCFunction_NewEx(Method*, Object* self, Object* module);
Object* PyObject_Vectorcall(Object*, Object* const* arguments, Size count, Object* keywords);
Object* PyObject_CallFunction(Object*, const char* format, ...);
Object* PyObject_GetAttr(Object*, Object* name);
Object* PyObject_GetItem(Object*, Object* key);
int PyObject_IsTrue(Object*);
int PyObject_RichCompareBool(Object*, Object*, int comparison);
Index PyObject_Size(Object*);
Object* PyType_GenericAlloc(Object* type, Index items);
Object* PyBool_FromLong(long);
Object* PyLong_FromLongLong(long long);
long long PyLong_AsLongLongAndOverflow(Object*, int* overflow);
Object* PyFloat_FromDouble(double);
double PyFloat_AsDouble(Object*);
Object* PyBytes_FromStringAndSize(const void*, Index);
Object* PyTuple_New(Index);
int PyTuple_SetItem(Object*, Index, Object*);
Object* PyDict_GetItemWithError(Object*, Object* key);
int PyDict_Next(Object*, Index* position, Object** key, Object** value);
Object* PyUnicode_InternFromString(const char*);
Object* PyFunction_GetCode(Object*);
Object* PyFunction_GetGlobals(Object*);
Object* PyFunction_GetClosure(Object*);
Object* PyModule_GetDict(Object*);
Object* PyCell_Get(Object*);
Object* PyCapsule_New(void* pointer, const char* name, void (*destructor)(Object*));
void* PyCapsule_GetPointer(Object*, const char* name);
}

// NumPy's table of functions, in which versions 1 and 2 agree on these places.
struct NumPy {
  void** table;

  Object* array_type() const { return static_cast<Object*>(table[2]); }
  // Takes a reference to `dtype`.
  Object* new_array(Object* dtype, int rank, const Index* shape, const Index* strides, void* data) const {
    using Function = Object*(Object*, Object*, int, const Index*, const Index*, void*, int, Object*);
    return reinterpret_cast<Function*>(table[94])(array_type(), dtype, rank, shape, strides, data,
                                                  Array::writeable, nullptr);
  }
  // Takes a reference to `base`, even if it fails.
  bool set_base(Object* array, Object* base) const {
    return reinterpret_cast<int (*)(Object*, Object*)>(table[282])(array, base) == 0;
  }
};
static NumPy numpy;

extern "C" void dslc_meet_numpy(Object* capsule) {
  numpy.table = static_cast<void**>(PyCapsule_GetPointer(capsule, nullptr));
}

// A new reference to an object, which may be null.
inline Object* retain(Object* object) {
  Py_IncRef(object);
  return object;
}

// Records that Python has packed into a `bytes`, after their count: see tables.py.
template <class Record>
struct Table {
  Index count;
  const Record* records;

  explicit Table(Object* bytes) {
    const Index* words = reinterpret_cast<const Index*>(reinterpret_cast<char*>(bytes) + BYTES_HEADER_BYTES);
    count = words[0];
    records = reinterpret_cast<const Record*>(words + 1);
  }
  const Record* begin() const { return records; }
  const Record* end() const { return records + count; }
};
