/* The members of a struct are variables like any other while no address in it is taken. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);

struct meter {
  int ticks;
  struct { unsigned total; } cost;
};

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000000) return 0;
  struct meter m = { .ticks = 0 };
  while (m.ticks < n) {
    m.ticks++;
    m.cost.total += 3;
  }
  assert(m.cost.total == 3u * n);
  return 0;
}
