/* The first items are skipped, and the scan may stop early. */
#include <stdio.h>

extern int __VERIFIER_nondet_int(void);

int main(void) {
  int n = __VERIFIER_nondet_int();
  int i, kept = 0;
  for (i = 0; i < 20; i++) {
    if (i < 3) continue;
    if (i == n) break;
    kept++;
  }
  printf("%d %d\n", i, kept);
  return 0;
}
