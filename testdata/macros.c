/* The bound is a macro that -D can change. */
#include <assert.h>

#ifndef LIMIT
#define LIMIT 120
#endif
#define GROW(size, by) ((size) += (by))

int main(void) {
  int used = 0;
  for (int i = 0; i < LIMIT; i++) {
    GROW(used, 4); /* one word */
  }
  assert(used == 4 * LIMIT);
  return 0;
}
