/* One loop fills an array and another checks each cell. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);
void reach_error(void) { assert(0); }

int main(void) {
  int offsets[500], length = __VERIFIER_nondet_int();
  if (length > 500) return 0;
  for (int i = 0; i < length; i++)
    offsets[i] = 4 * i + 16;
  for (int i = 0; i < length; i++)
    if (offsets[i] < 16) reach_error();
  return 0;
}
