/* Generated code names its origin on every line, inside loops too. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000000) return 0;
  int i = 0, sum = 0;
#line 40 "grammar.y"
  while (i < n) {
#line 41
    assert(sum == 3 * i);
#line 42
    i++;
#line 42
    sum += 3;
#line 44
  }
#line 45
  assert(sum == 3 * n);
  return 0;
}
