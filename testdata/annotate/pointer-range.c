/* A pointer between two others. */
#include <stdlib.h>
size_t nondet_size(void);

const char *skip_spaces(const char *p, const char *end) {
  while (p < end && *p == ' ') // stops at the end
    p++;
  return p;
}

int main(void) {
  size_t size = nondet_size();
  __CPROVER_assume(size <= 1 << 30);
  char *text = malloc(size);
  if (text) __CPROVER_assert(skip_spaces(text, text + size) <= text + size, "the result is in the buffer");
}
