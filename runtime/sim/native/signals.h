// Lets Python's signal handlers run during a long launch, and ends the launch if one raises.
#pragma once
#include "state.h"

struct Timespec {
  long seconds, nanoseconds;
};

extern "C" {
int clock_gettime(int clock, Timespec*);
int PyErr_CheckSignals();
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
}

constexpr int steps_between_looks = 4096, monotonic_clock = 1;
constexpr i64 milliseconds_between_handlers = 100;

// A step is a turn of a thread or, if it is watched, a basic block. Zero where no handler can run.
static __thread int steps_left;
static i64 handlers_due;

static i64 milliseconds() {
  Timespec now;
  clock_gettime(monotonic_clock, &now);
  return now.seconds * 1000 + now.nanoseconds / 1000000;
}

static void start_steps() {
  steps_left = launch->main_thread_state ? steps_between_looks : 0;
  handlers_due = milliseconds() + milliseconds_between_handlers;
}

// For the scheduler, since a fiber's stack is too small for Python.
static void count_turn() {
  if (!launch->main_thread_state || --steps_left > 0) return;
  steps_left = 0;
  if (launch->fault.kind == no_fault && milliseconds() >= handlers_due) {
    PyEval_RestoreThread(launch->main_thread_state);
    if (PyErr_CheckSignals() != 0) launch->fault.kind = interrupted;
    PyEval_SaveThread();
    start_steps();
  }
  steps_left = steps_between_looks;
}
