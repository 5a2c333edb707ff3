/* Two buffers change places in each iteration. */
#include <assert.h>

extern int __VERIFIER_nondet_int(void);
void reach_error(void) { assert(0); }

int main(void) {
  int frames = __VERIFIER_nondet_int(), front = 1, back = 2;
  if (frames < 0) return 0;
  for (int frame = 0; frame < frames; frame++) {
    int shown = front;
    front = back;
    back = shown;
  }
  if (front != 1 + frames % 2) reach_error();
  return 0;
}
