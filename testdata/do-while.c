/* The body runs once even if the guard never holds, and the guard has a side effect. */
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  int rounds = 0;
  do {
    rounds += 2;
  } while (n-- > 1);
  printf("%d %d\n", n, rounds);
  return 0;
}
