/* A lift rises, waits and comes down again. */
#include <assert.h>

int main(void) {
  int height = 0, waited = 0;
  for (int t = 0; t < 90; t++) {
    if (t < 30) {
      height += 2;
    } else if (t < 60) {
      waited++;
    } else {
      height -= 2;
    }
  }
  assert(height == 0 && waited == 30);
  return 0;
}
