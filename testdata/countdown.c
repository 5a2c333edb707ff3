/* A stride that need not divide the distance. */
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  int steps = 0;
  while (n > 0) {
    n -= 3;
    steps++;
  }
  printf("%d %d\n", n, steps);
  return 0;
}
