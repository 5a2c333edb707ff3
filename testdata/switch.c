/* A state machine; `break` leaves the switch, not the loop. */
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);

enum mode { WARMING, RUNNING, IDLE };

int main(void) {
  int n = __VERIFIER_nondet_int();
  enum mode mode = WARMING;
  int heat = 0, work = 0;
  for (int tick = 0; tick < n; tick++) {
    switch (mode) {
    case WARMING:
      if (++heat == 5) mode = RUNNING;
      break;
    case RUNNING:
      work++;
      /* falls through */
    default:
      work++;
    }
  }
  printf("%d %d\n", heat, work);
  return 0;
}
