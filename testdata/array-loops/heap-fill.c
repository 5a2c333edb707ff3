/* The code outside the loop accesses the buffer, so it stays in memory. */
#include <assert.h>
#include <stdlib.h>
extern unsigned __VERIFIER_nondet_uint(void);
int main(void) {
  unsigned size = __VERIFIER_nondet_uint();
  if (size < 8 || size > 100000) return 0;
  char *line = malloc(size);
  if (!line) return 0;
  for (unsigned i = 0; i < size; i++) line[i] = '-';
  assert(line[7] == '-');
  free(line);
}
