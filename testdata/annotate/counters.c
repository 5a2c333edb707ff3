/* Two counters whose sum is constant. */
int nondet_int(void);

int main(void) {
  int total = nondet_int();
  __CPROVER_assume(total >= 0);
  int pending = total, done = 0;
  while (pending > 0) {
    pending--;
    done++;
  }
  __CPROVER_assert(done == total, "all are done");
}
