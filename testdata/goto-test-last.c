/* A `while` as a compiler writes it: a jump to the test, which stands last. One path goes there early. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000000) return 0;
  int i = 0, late = 0;
  goto test;
body:
  i++;
  if (i <= 100) goto test;
  late++;
test:;
  if (i < n) {
    goto body;
  }
  assert(n <= 100 || late == n - 100);
  return 0;
}
