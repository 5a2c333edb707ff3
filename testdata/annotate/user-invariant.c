/* A contract that the user has begun. */
int nondet_int(void);

int main(void) {
  int n = nondet_int(), i = 0, sum = 0;
  __CPROVER_assume(n >= 0 && n <= 1000000);
  while (i < n)
    __CPROVER_loop_invariant(0 <= i && i <= n)
  {
    i++;
    sum += 3;
  }
  __CPROVER_assert(sum == 3 * n, "the sum is a multiple");
}
