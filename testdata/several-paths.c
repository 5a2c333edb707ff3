/* No closed form covers these paths, but an invariant proves the check. */
#include <assert.h>

extern _Bool __VERIFIER_nondet_bool(void);
void reach_error(void) { assert(0); }

int main(void) {
  int idle = 40, busy = 0;
  while (__VERIFIER_nondet_bool()) {
    if (__VERIFIER_nondet_bool()) {
      if (idle > 0) { idle--; busy++; }
    } else {
      idle += busy;
      busy = 0;
    }
  }
  if (idle + busy != 40 || busy > 40) reach_error();
  return 0;
}
