/* The running example of Sharma, Dillig, Dillig and Aiken on splitter predicates (CAV 2011). */
#include <assert.h>

int main(void) {
  int x = 0;
  int y = 50;
  while (x < 100) {
    x = x + 1;
    if (x > 50)
      y = y + 1;
  }
  assert(y == 100);
  return 0;
}
