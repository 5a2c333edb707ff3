/* A step of 2. */
unsigned nondet_unsigned(void);

int main(void) {
  unsigned limit = nondet_unsigned(), offset;
  __CPROVER_assume(limit <= 1000000);
  for (offset = 0; offset < limit; offset += 2) {
  }
  __CPROVER_assert(offset % 2 == 0, "the offset is even");
}
