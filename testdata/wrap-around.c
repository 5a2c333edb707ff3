/* Both counters pass through zero on the way. */
#include <stdio.h>

extern unsigned char __VERIFIER_nondet_uchar(void);

int main(void) {
  unsigned char sequence = __VERIFIER_nondet_uchar();
  unsigned clock = 4294967200u;
  while (sequence != 3) {
    sequence++;
    clock += 7;
  }
  printf("%u\n", clock);
  return 0;
}
