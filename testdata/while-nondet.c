/* Any number of iterations, on counters that wrap. */
#include <assert.h>
#include <stdio.h>

extern _Bool __VERIFIER_nondet_bool(void);

int main(void) {
  unsigned char head = 0, tail = 4;
  while (__VERIFIER_nondet_bool()) {
    head += 2;
    tail += 2;
  }
  assert((unsigned char)(tail - head) == 4);
  printf("%d\n", head);
  return 0;
}
