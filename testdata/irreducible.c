/* A cycle of gotos with two entries. */
#include <assert.h>

extern _Bool __VERIFIER_nondet_bool(void);
void reach_error(void) { assert(0); }

int main(void) {
  int sent = 0, received = 0;
  if (__VERIFIER_nondet_bool()) { sent = 1; goto receive; }
send:
  sent++;
receive:
  received++;
  if (received < 3000) goto send;
  if (sent != received) reach_error();
  return 0;
}
