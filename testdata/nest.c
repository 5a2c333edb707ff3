/* The inner loop closes first, which lets the outer one close. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000000) return 0;
  int cells = 0;
  for (int row = 0; row < n; row++)
    for (int column = 0; column < 16; column++)
      cells++;
  assert(cells == 16 * n);
  return 0;
}
