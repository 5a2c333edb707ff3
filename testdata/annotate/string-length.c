/* A scan for the terminator of a string. */
#include <stdlib.h>
size_t nondet_size(void);

size_t measure_string(const char *text) {
  const char *p = text;
  while (*p) p++;
  return p - text;
}

int main(void) {
  size_t size = nondet_size();
  __CPROVER_assume(size >= 1 && size <= 1 << 30);
  char *text = malloc(size);
  if (!text) return 0;
  text[size - 1] = 0;
  __CPROVER_assert(measure_string(text) < size, "the length is below the size");
}
