/* `balance` overflows if `weeks` exceeds INT_MAX / 20. */
extern int __VERIFIER_nondet_int(void);

int main(void) {
  int weeks = __VERIFIER_nondet_int();
  int balance = 0;
  for (int week = 0; week < weeks; week++)
    balance += 20;
  return balance > 0;
}
