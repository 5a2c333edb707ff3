/* A static variable of the body must stay one variable, however often the body is copied. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);
void reach_error(void) { assert(0); }

int main(void) {
  int orders = __VERIFIER_nondet_int(), last = 0;
  if (orders < 1 || orders > 100000) return 0;
  for (int order = 0; order < orders; order++) {
    static int serial = 100;
    if (order < 10) serial += 2;
    else serial++;
    last = serial;
  }
  if (last > orders + 110) reach_error();
  return 0;
}
