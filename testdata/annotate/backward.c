/* A signed index that decreases. */
#include <stdlib.h>
int nondet_int(void);

int find_last(const char *items, int count, char key) {
  int i = count - 1;
  while (i >= 0 && items[i] != key) i--;
  return i;
}

int main(void) {
  int count = nondet_int();
  __CPROVER_assume(count >= 0);
  char *items = malloc(count);
  if (items) __CPROVER_assert(find_last(items, count, '/') < count, "the index is below the count");
}
