/* The total overflows for some inputs, and must still do so afterwards. */
#include <limits.h>
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  int total = INT_MAX - 100;
  for (int i = 0; i < n; i++)
    total += 5;
  printf("%d\n", total);
  return 0;
}
