/* A callee appends to a buffer, and counts in a field behind a pointer. */
#include <assert.h>
#include <stdlib.h>
extern unsigned __VERIFIER_nondet_uint(void);
struct buffer { unsigned char *bytes; unsigned length, capacity; };
static void append_byte(struct buffer *buffer, unsigned char byte) { buffer->bytes[buffer->length++] = byte; }
int main(void) {
  unsigned capacity = __VERIFIER_nondet_uint() % 1000000 + 1;
  struct buffer buffer = {malloc(capacity), 0, capacity};
  if (!buffer.bytes) return 0;
  do {
    append_byte(&buffer, buffer.length % 2 ? 'a' : 'b');
  } while (buffer.length < buffer.capacity);
  assert(buffer.length == capacity);
  free(buffer.bytes);
}
