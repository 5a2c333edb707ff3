/* The area stays the product of the sides, whichever of them grows. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);
void reach_error(void) { assert(0); }

int main(void) {
  int steps = __VERIFIER_nondet_int();
  unsigned width = 2, height = 3, area = 6;
  for (int step = 0; step < steps; step++) {
    if (area % 7 < 3) { width++; area += height; }
    else { height++; area += width; }
  }
  if (area != width * height) reach_error();
  return 0;
}
