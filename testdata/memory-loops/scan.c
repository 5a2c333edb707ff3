/* A pointer walks to the terminator of a string of any length. */
#include <assert.h>
#include <stdlib.h>
extern unsigned __VERIFIER_nondet_uint(void);
int main(void) {
  unsigned length = __VERIFIER_nondet_uint() % 1000000;
  char *text = malloc(length + 1);
  if (!text) return 0;
  text[length] = 0;
  char *cursor = text;
  while (*cursor && *cursor != ' ') cursor++;
  assert(cursor <= text + length);
  free(text);
}
