// A stack for each thread of a block, and switches between those and the scheduler.
#pragma once
#include "signals.h"

// Saves what the System V convention has a callee keep, and resumes the stack `to`.
extern "C" void sim_switch(void** from, void* to);
asm(R"(
  .text
  .hidden sim_switch
  .globl sim_switch
sim_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

static void* scheduler;

static void settle_store();
static void record(const Event&);

static void wait_for(Wait reason) {
  settle_store();
  current->wait = reason;
  sim_switch(&current->stack_pointer, scheduler);
}

// Ends the launch. The stacks are simply abandoned.
[[noreturn]] static void fail(const Fault& fault) {
  launch->fault = fault;
  sim_switch(&current->stack_pointer, scheduler);
  __builtin_unreachable();
}

template <class T>
static void append(T*& items, i64& count, i64& room, const T& item) {
  if (count == room) {
    void* larger = realloc(items, (2 * room + 64) * sizeof item);
    if (!larger) fail({out_of_memory});
    items = static_cast<T*>(larger), room = 2 * room + 64;
  }
  items[count++] = item;
}

static void run_thread() {
  if (launch->counters) record({0, {0, 0}, -1});
  launch->entry(launch->slots);
  wait_for(finished);
}

static bool prepare(Thread& thread) {
  static char* stacks;
  if (!stacks) stacks = static_cast<char*>(calloc(most_threads, stack_bytes));  // only used pages are real
  if (!stacks) return false;
  thread.stack = stacks + (&thread - threads) * stack_bytes;
  void** top = reinterpret_cast<void**>(thread.stack + stack_bytes);
  top[-2] = reinterpret_cast<void*>(run_thread);  // with an empty return address above it
  thread.stack_pointer = top - 8;
  thread.wait = running;
  thread.spent = thread.event_count = thread.copy_count = thread.committed_groups = 0;
  return true;
}

static void resume(Thread& thread) {
  const u32 number = &thread - threads, width = launch->block[0], height = launch->block[1];
  Position& position = sim_position;
  position.thread[0] = number % width;
  position.thread[1] = number / width % height;
  position.thread[2] = number / width / height;
  position.lane = number % position.warp_size;
  position.warp = number / position.warp_size;
  current = &thread;
  do {
    sim_switch(&scheduler, thread.stack_pointer);
    count_turn();
  } while (thread.wait == running && launch->fault.kind == no_fault);
}
