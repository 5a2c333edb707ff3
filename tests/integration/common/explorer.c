/* Linked to a C program, runs it over all its nondeterministic choices and prints each distinct outcome.
 *
 * The search is breadth first, in one process. At a choice the program's stack, registers and globals are
 * saved; a visited state is pruned, so loops over finitely many states are explored exhaustively.
 *
 * Usage: PROGRAM MAX_COUNT WORK_LIMIT
 * Prints "DEPTH OUTCOME" for each outcome, where DEPTH counts basic blocks, then "complete" or "partial".
 */
#undef _FORTIFY_SOURCE /* It forbids a longjmp between stacks. */
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof *(array))
enum { STACK_BYTES = 1 << 20, VISITED_CAPACITY = 1 << 20, BLOCKS_PER_CHECKPOINT = 1024, WORK_PER_RESUME = 20 };

static const int INT_VALUES[] = {-2, -1, 0, 1, 2, 3, 4, 7, 12, 25};
static const unsigned char UCHAR_VALUES[] = {0, 1, 2, 5, 127, 128, 254, 255};
/* Iteration counts that satisfy an incorrect guard through wraparound. */
static const uint64_t BOUNDARY_COUNTS[] = {1 << 16,    INT_MAX,          1ULL << 31, UINT_MAX - 1, UINT_MAX,
                                       1ULL << 32, (1ULL << 32) + 1, 1ULL << 63, UINT64_MAX};

struct state {
  struct state *next;
  uint64_t choice_count, depth;
  size_t stack_bytes;
  char memory[]; /* The globals, then the stack. */
};

/* On the heap, since restoring a state overwrites every global. */
static struct search {
  jmp_buf scheduler;
  struct state *queue_tail;
  char *stack_top;
  uint64_t max_count, choice, depth, block_count, work, visited_count, visited[VISITED_CAPACITY];
} *search;

/* Part of each state. */
static jmp_buf registers;
static char output_buffer[256];

extern char __data_start[], _end[];
#define GLOBAL_BYTES ((size_t)(_end - __data_start))

static uint64_t hash_bytes(uint64_t value, const char *bytes, size_t length) {
  for (size_t offset = 0; offset + 8 <= length; offset += 8) {
    uint64_t word;
    memcpy(&word, bytes + offset, 8);
    value = (value ^ word) * 0x9e3779b97f4a7c15;
    value ^= value >> 29;
  }
  return value;
}

static int mark_visited(uint64_t key) {
  size_t slot = (key >> 20) % VISITED_CAPACITY;
  key |= 1;
  for (; search->visited[slot]; slot = (slot + 1) % VISITED_CAPACITY)
    if (search->visited[slot] == key) return 0;
  search->visited[slot] = key;
  search->visited_count++;
  return 1;
}

static _Noreturn void end_execution(void) { _longjmp(search->scheduler, 1); }

static _Noreturn void report_outcome(const char *outcome) {
  char padded_outcome[320] = {0};
  strncpy(padded_outcome, outcome, sizeof padded_outcome - 1);
  if (mark_visited(hash_bytes(1, padded_outcome, sizeof padded_outcome)))
    dprintf(1, "%llu %s\n", (unsigned long long)(search->depth + search->block_count), padded_outcome);
  end_execution();
}

static __attribute__((noinline)) _Noreturn void suspend_execution(uint64_t choice_count) {
  char *stack = __builtin_frame_address(0);
  size_t stack_bytes = search->stack_top - stack;
  if (mark_visited(hash_bytes(hash_bytes(2, __data_start, GLOBAL_BYTES), stack, stack_bytes))) {
    struct state *state = malloc(sizeof *state + GLOBAL_BYTES + stack_bytes);
    *state = (struct state){NULL, choice_count, search->depth + search->block_count, stack_bytes};
    memcpy(state->memory, __data_start, GLOBAL_BYTES);
    memcpy(state->memory + GLOBAL_BYTES, stack, stack_bytes);
    search->queue_tail = search->queue_tail->next = state;
  }
  end_execution();
}

/* Returns once with each value below `choice_count`. */
static __attribute__((noinline)) uint64_t choose_index(uint64_t choice_count) {
  if (!_setjmp(registers)) suspend_execution(choice_count);
  return search->choice;
}

static uint64_t choose_count(void) {
  uint64_t choice = choose_index(ARRAY_LENGTH(BOUNDARY_COUNTS) + search->max_count + 1);
  return choice < ARRAY_LENGTH(BOUNDARY_COUNTS) ? BOUNDARY_COUNTS[choice] : choice - ARRAY_LENGTH(BOUNDARY_COUNTS);
}

int __VERIFIER_nondet_int(void) { return INT_VALUES[choose_index(ARRAY_LENGTH(INT_VALUES))]; }
_Bool __VERIFIER_nondet_bool(void) { return choose_index(2); }
unsigned char __VERIFIER_nondet_uchar(void) { return UCHAR_VALUES[choose_index(ARRAY_LENGTH(UCHAR_VALUES))]; }
unsigned __VERIFIER_nondet_uint(void) { return choose_count(); }
unsigned long long __VERIFIER_nondet_ulonglong(void) { return choose_count(); }

/* gcc calls this in every basic block. The periodic checkpoint lets the search detect an infinite loop. */
void __sanitizer_cov_trace_pc(void) {
  if (++search->block_count == BLOCKS_PER_CHECKPOINT) choose_index(1);
}

void __CPROVER_assume(int condition) {
  if (!condition) end_execution();
}

void __wrap_abort(void) { end_execution(); }
void __wrap__Exit(int status) {
  (void)status;
  end_execution();
}

_Noreturn void __wrap_exit(int status) {
  char outcome[300];
  snprintf(outcome, sizeof outcome, "exit %d: %s", status, output_buffer);
  report_outcome(outcome);
}

int __wrap_printf(const char *format, ...) {
  size_t output_length = strlen(output_buffer);
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(output_buffer + output_length, sizeof output_buffer - output_length, format, arguments);
  va_end(arguments);
  for (char *newline; (newline = strchr(output_buffer, '\n'));) *newline = ' ';
  return length;
}

__attribute__((weak)) void reach_error(void) { report_outcome("error call"); }
__attribute__((weak)) void __VERIFIER_error(void) { report_outcome("error call"); }
void __wrap___assert_fail(void) { report_outcome("assertion"); }
void __ubsan_handle_add_overflow(void) { report_outcome("undefined: overflow"); }
void __ubsan_handle_sub_overflow(void) { report_outcome("undefined: overflow"); }
void __ubsan_handle_mul_overflow(void) { report_outcome("undefined: overflow"); }
void __ubsan_handle_negate_overflow(void) { report_outcome("undefined: overflow"); }
void __ubsan_handle_shift_out_of_bounds(void) { report_outcome("undefined: shift"); }
void __ubsan_handle_out_of_bounds(void) { report_outcome("undefined: access"); }
void __ubsan_handle_divrem_overflow(void *source_location, void *dividend, void *divisor) {
  report_outcome(divisor ? "undefined: overflow" : "undefined: division by zero");
}

int __real_main(void);
static void run_program(void) { __wrap_exit(__real_main()); }

static __attribute__((noinline)) void start_execution(void) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = calloc(1, STACK_BYTES), .ss_size = STACK_BYTES};
  context.uc_link = NULL;
  search->stack_top = (char *)context.uc_stack.ss_sp + STACK_BYTES;
  makecontext(&context, run_program, 0);
  if (!_setjmp(search->scheduler)) setcontext(&context);
}

static __attribute__((noinline)) void resume_execution(const struct state *state, uint64_t choice) {
  memcpy(__data_start, state->memory, GLOBAL_BYTES);
  /* Clear the stale data of other executions below the saved stack, which would give equal states different hashes. */
  memset(search->stack_top - state->stack_bytes - 512, 0, 512);
  memcpy(search->stack_top - state->stack_bytes, state->memory + GLOBAL_BYTES, state->stack_bytes);
  search->choice = choice;
  search->depth = state->depth;
  search->block_count = 0;
  if (!_setjmp(search->scheduler)) _longjmp(registers, 1);
  search->work += search->block_count + WORK_PER_RESUME;
}

int __wrap_main(int argc, char **argv) {
  alarm(60);
  search = calloc(1, sizeof *search);
  search->max_count = strtoull(argv[1], NULL, 10);
  uint64_t work_limit = strtoull(argv[2], NULL, 10);
  struct state *state = search->queue_tail = calloc(1, sizeof *state);
  start_execution();
  while (state) {
    for (uint64_t choice = 0; choice < state->choice_count; choice++) {
      if (search->work > work_limit || search->visited_count > VISITED_CAPACITY / 4) return dprintf(1, "partial\n") < 0;
      resume_execution(state, choice);
    }
    struct state *next = state->next;
    free(state);
    state = next;
  }
  return dprintf(1, "complete\n") < 0;
}
