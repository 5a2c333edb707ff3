/* The example of docs/architecture.md. */
#include <assert.h>
extern unsigned char __VERIFIER_nondet_uchar(void);
int main(void) {
  unsigned n = __VERIFIER_nondet_uchar(), sum = 0;
  for (unsigned i = 0; i < n; i++) sum += 3;
  assert(sum == 3 * n);
}
