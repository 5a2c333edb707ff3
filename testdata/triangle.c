/* A sum that grows with the square of the iteration count. */
#include <assert.h>
#include <stdlib.h>

extern int __VERIFIER_nondet_int(void);
void reach_error(void) { assert(0); }
void __VERIFIER_assert(int holds) {
  if (!holds) {
  ERROR:
    reach_error();
  }
}
void assume_abort_if_not(int holds) {
  if (!holds) abort();
}

int main(void) {
  int n = __VERIFIER_nondet_int();
  assume_abort_if_not(n >= 0 && n <= 40000);
  int sum = 0;
  for (int i = 1; i <= n; i++)
    sum += i;
  __VERIFIER_assert(sum == n * (n + 1) / 2);
  return 0;
}
