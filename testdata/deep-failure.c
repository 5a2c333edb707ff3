/* The check fails in one iteration only, far from both ends. */
#include <assert.h>

int main(void) {
  int offset = 0;
  for (int block = 0; block < 5000; block++) {
    assert(offset != 7 * 3001);
    offset += 7;
  }
  return 0;
}
