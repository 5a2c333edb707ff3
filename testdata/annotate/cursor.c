/* A cursor in a struct behind a pointer. */
#include <stdlib.h>
size_t nondet_size(void);

struct reader {
  const char *data;
  size_t size, position;
};

void skip_digits(struct reader *reader) {
  while (reader->position < reader->size && reader->data[reader->position] <= '9') {
    reader->position++;
  }
}

int main(void) {
  size_t size = nondet_size();
  __CPROVER_assume(size <= 1 << 30);
  struct reader reader = {malloc(size), size, 0};
  if (!reader.data) return 0;
  skip_digits(&reader);
  __CPROVER_assert(reader.position <= size, "the cursor is in the buffer");
}
