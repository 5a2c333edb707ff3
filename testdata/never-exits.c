/* An odd start steps over the bound for ever, so the check is not reached with one. */
#include <assert.h>

extern unsigned char __VERIFIER_nondet_uchar(void);

int main(void) {
  unsigned char start = __VERIFIER_nondet_uchar();
  unsigned char x = start;
  while (x != 100)
    x += 2;
  assert(start % 2 == 0);
  return 0;
}
