/* A sawtooth: the paths alternate, but only a few times, and each may last long. */
extern int __VERIFIER_nondet_int(void);
extern void reach_error(void);

int main(void) {
  int top = __VERIFIER_nondet_int(), level = 0, laps = 0;
  if (top < 10 || top > 200000) return 0;
  while (laps < 4) {
    if (level < top) level++;
    else { level = 0; laps++; }
  }
  if (level + laps != 4) reach_error();
  return 0;
}
