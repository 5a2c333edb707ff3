/* A tank fills for some minutes; once the second valve opens, it fills three times as fast. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int minutes = __VERIFIER_nondet_int();
  int valve = __VERIFIER_nondet_int();
  if (valve < 0 || valve > minutes || minutes > 100000000) return 0;

  int t = 0, level = 0;
  while (t < minutes) {
    if (t < valve)
      level += 1;
    else
      level += 3;
    t++;
  }
  assert(level == valve + 3 * (minutes - valve));
  return 0;
}
