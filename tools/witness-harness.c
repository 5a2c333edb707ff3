/* Runtime that check-witnesses links with a program. Events are written to standard error as tokens with the prefix @.
 * Standard input contains a seed, or 0 followed by a call identifier and a return value for each input. */
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

static unsigned long long random_state, next_value;
static int next_call_id;
static long evaluation_count;
static volatile sig_atomic_t in_invariant;

static void read_next_input(void) {
  if (scanf("%d %llu", &next_call_id, &next_value) != 2) next_call_id = 0;
}

static void exit_with_event(const char *event) {
  fprintf(stderr, "%s%s\n", event, next_call_id ? " @unread" : "");
  _exit(0);
}

static void handle_signal(int signal_number) {
  exit_with_event(signal_number == SIGVTALRM ? "@timeout"
                  : in_invariant             ? "@invariant_failed"
                  : signal_number == SIGILL  ? "@trap"
                                             : "@crash");
}

__attribute__((constructor)) static void initialize_harness(void) {
  signal(SIGILL, handle_signal);
  signal(SIGFPE, handle_signal);
  signal(SIGVTALRM, handle_signal);
  if (scanf("%llu", &random_state) != 1) _exit(1);
  if (random_state) setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
  else read_next_input();
}

static unsigned long long generate_random(void) {
  random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
  return random_state >> 32;
}

/* Returns 0 during a replay, otherwise a random value that is usually small, to satisfy the program's assumptions. */
static long long generate_unlisted_input(void) {
  static int is_reported;
  if (!random_state) {
    if (!is_reported) fputs("@missing\n", stderr);
    is_reported = 1;
    return 0;
  }
  switch (generate_random() % 8) {
  case 0: return generate_random() << 32 | generate_random();
  case 1: return -(long long)(generate_random() % 10);
  case 2: return generate_random() % 2000;
  case 3: return generate_random() % 2;
  default: return generate_random() % 12;
  }
}

long long witness_read_input(int call_id) {
  if (call_id != next_call_id) return generate_unlisted_input();
  long long value = next_value;
  read_next_input();
  return value;
}

void witness_report_error(void) { exit_with_event("@error"); }

void witness_enter_invariant(void) { in_invariant = 1; }

int witness_leave_invariant(int is_satisfied) {
  if (!is_satisfied) exit_with_event("@invariant_failed");
  in_invariant = 0;
  if (evaluation_count++ == 0) fputs("@evaluated\n", stderr);
  return 1;
}

#ifdef ERROR_FUNCTION
__attribute__((weak)) void ERROR_FUNCTION(void) { witness_report_error(); }
#endif

#ifdef ASSERTIONS_ARE_ERRORS
void __assert_fail(const char *condition, const char *file, unsigned line, const char *function) {
  witness_report_error();
}

void __CPROVER_assert(int condition, const char *description) {
  if (!condition) witness_report_error();
}
#endif

#define DEFINE_NONDET_FUNCTION(name, type) \
  __attribute__((weak)) type __VERIFIER_nondet_##name(void) { return generate_unlisted_input(); }
DEFINE_NONDET_FUNCTION(bool, _Bool)
DEFINE_NONDET_FUNCTION(char, char)
DEFINE_NONDET_FUNCTION(uchar, unsigned char)
DEFINE_NONDET_FUNCTION(short, short)
DEFINE_NONDET_FUNCTION(ushort, unsigned short)
DEFINE_NONDET_FUNCTION(int, int)
DEFINE_NONDET_FUNCTION(uint, unsigned)
DEFINE_NONDET_FUNCTION(unsigned, unsigned)
DEFINE_NONDET_FUNCTION(long, long)
DEFINE_NONDET_FUNCTION(ulong, unsigned long)
DEFINE_NONDET_FUNCTION(longlong, long long)
DEFINE_NONDET_FUNCTION(ulonglong, unsigned long long)
DEFINE_NONDET_FUNCTION(float, float)
DEFINE_NONDET_FUNCTION(double, double)
