/* The paths come round every third iteration, and the check fails only at the very end. */
extern unsigned char __VERIFIER_nondet_uchar(void);
extern void reach_error(void);

int main(void) {
  unsigned days = 3000 + __VERIFIER_nondet_uchar(), worked = 0;
  for (unsigned day = 0; day < days; day++)
    if (day % 3 != 2) worked++;
  if (worked == 2002) reach_error();
  return 0;
}
