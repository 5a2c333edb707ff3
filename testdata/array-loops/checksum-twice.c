/* No invariant in C relates two sums, so the second call assumes the check. */
#include <assert.h>
extern unsigned __VERIFIER_nondet_uint(void);
static unsigned compute_checksum(const unsigned *words) {
  unsigned checksum = 0;
  for (int i = 0; i < 40; i++) checksum += words[i];
  return checksum;
}
int main(void) {
  unsigned words[40];
  for (int i = 0; i < 40; i++) words[i] = __VERIFIER_nondet_uint();
  unsigned before = compute_checksum(words), first = words[0];
  words[0] = words[1];
  words[1] = first;
  assert(compute_checksum(words) == before);
}
