/* The invariant of the second loop comes from the assertion. */
#include <assert.h>
extern int __VERIFIER_nondet_int(void);
struct sample { int value, limit; };
int main(void) {
  static struct sample samples[5000];
  for (int i = 0; i < 5000; i++) {
    samples[i].value = __VERIFIER_nondet_int();
    samples[i].limit = 100;
  }
  for (int i = 0; i < 5000; i++)
    if (samples[i].value > samples[i].limit) samples[i].value = samples[i].limit;
  for (int i = 0; i < 5000; i++) assert(samples[i].value <= 100);
}
