/* Inputs constrained in the manner of CBMC, and a loop in a function of its own. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);
extern void __CPROVER_assume(_Bool);

static int times_five(int n) {
  int product = 0;
  while (n--) product += 5;
  return product;
}

int main(void) {
  int n = __VERIFIER_nondet_int();
  __CPROVER_assume(n >= 0 && n < 1000000);
  assert(times_five(n) == 5 * n);
  return 0;
}
