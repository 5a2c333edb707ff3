/* Each iteration takes either of two paths. */
#include <assert.h>
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);
extern _Bool __VERIFIER_nondet_bool(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000000) return 0;
  int heads = 0, tails = 0;
  for (int i = 0; i < n; i++) {
    if (__VERIFIER_nondet_bool())
      heads++;
    else
      tails++;
  }
  assert(heads + tails == n);
  printf("%d\n", heads);
  return 0;
}
