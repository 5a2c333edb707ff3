/* A bound that the program names with a macro. */
#define MAX_SAMPLES 100000
int nondet_int(void);

int main(void) {
  int count = 0;
  while (count < MAX_SAMPLES && nondet_int()) {
    count++;
  }
  __CPROVER_assert(count <= MAX_SAMPLES, "the count is bounded");
}
