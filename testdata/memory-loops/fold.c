/* A checksum, whose inner loop is short enough to unwind, beside a floating-point sum. */
#include <assert.h>
extern unsigned __VERIFIER_nondet_uint(void);
static unsigned char packet[4096];
static unsigned compute_checksum(const unsigned char *bytes, unsigned count) {
  unsigned checksum = 0, i;
  double weight = 1;
  for (i = 0; i < count; i++) {
    checksum ^= bytes[i];
    for (int bit = 0; bit < 2; bit++) checksum = checksum & 1 ? checksum >> 1 ^ 0xa001 : checksum >> 1;
    weight += 0.5;
  }
  assert(i == count);
  return checksum;
}
int main(void) { return compute_checksum(packet, __VERIFIER_nondet_uint() % sizeof packet) == 0; }
