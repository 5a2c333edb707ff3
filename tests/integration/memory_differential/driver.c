/* Executes the case of program.c that the argument selects, and prints its checksum, "leak" or "timeout". */
#define main run_program
#include "program.c"
#undef main

int atoi(const char *), puts(const char *), setitimer(int, const void *, void *);
void exit(int), (*signal(int, void (*)(int)))(int);
#ifdef __SANITIZE_ADDRESS__
/* LeakSanitizer needs ptrace and overlooks an object with a stale pointer, so the allocator's count decides. */
size_t __sanitizer_get_current_allocated_bytes(void);
#else
#define __sanitizer_get_current_allocated_bytes() 0
#endif

static int case_index;
int __VERIFIER_nondet_int(void) { return case_index; }

static void report_timeout(int signal_number) {
  puts("timeout");
  exit(0);
}

int main(int argument_count, char **arguments) {
  long one_shot_timer[4] = {0, 0, 0, 200000};
  signal(26 /* SIGVTALRM */, report_timeout);
  setitimer(1 /* ITIMER_VIRTUAL */, one_shot_timer, 0);
  case_index = atoi(arguments[1]);
  size_t allocated_bytes = __sanitizer_get_current_allocated_bytes();
  run_program();
  printf(allocated_bytes == __sanitizer_get_current_allocated_bytes() ? "%llu\n" : "leak\n", checksum);
}
