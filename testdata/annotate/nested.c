/* A loop inside another. */
#include <stdlib.h>
size_t nondet_size(void);

int has_duplicate(const char *items, size_t count) {
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < i; j++)
      if (items[i] == items[j]) return 1;
  return 0;
}

int main(void) {
  size_t count = nondet_size();
  __CPROVER_assume(count <= 1 << 30);
  char *items = malloc(count);
  return items && has_duplicate(items, count);
}
