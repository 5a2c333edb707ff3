/* The check must hold in every iteration, not only in the last. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);
void reach_error(void) { assert(0); }
void __VERIFIER_assert(int holds) {
  if (!holds) {
  ERROR:
    reach_error();
  }
}

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 100000000) return 0;
  int sent = 0, queued = n;
  while (queued > 0) {
    __VERIFIER_assert(sent + queued == n);
    sent++;
    queued--;
  }
  __VERIFIER_assert(sent == n);
  return 0;
}
