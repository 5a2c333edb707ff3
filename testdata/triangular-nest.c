/* The inner bound is the outer counter. */
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 0 || n > 1000) return 0;
  int pairs = 0;
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < i; j++) {
      pairs++;
    }
  }
  printf("%d\n", pairs);
  return 0;
}
