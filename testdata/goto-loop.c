/* A loop made of a label and a jump back. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000000) return 0;
  int i = 0, twice = 0;
again:
  if (i >= n) goto done;
  i++;
  twice += 2;
  goto again;
done:
  assert(twice == 2 * n);
  return 0;
}
