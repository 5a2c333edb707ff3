/* The harness of README.md. */
#include <assert.h>
#include <stdlib.h>

size_t nondet_size_t(void);

size_t encode_hex(char *digits, const char *text, size_t length) {
  char *cursor = digits;
  for (size_t i = 0; i < length; i++) {
    *cursor++ = "0123456789abcdef"[(unsigned char)text[i] >> 4];
    *cursor++ = "0123456789abcdef"[text[i] & 15];
  }
  return cursor - digits;
}

void harness(void) {
  size_t length = nondet_size_t();
  __CPROVER_assume(length <= MAX_LENGTH);
  char *text = malloc(length), *digits = malloc(2 * length);
  if (text && digits) assert(encode_hex(digits, text, length) == 2 * length);
}
