/* A do loop, and a static variable whose initial value matters. */
int nondet_int(void);
static int max_attempts = 5000;

int main(void) {
  int attempts = 0;
  do {
    attempts++;
  } while (attempts < max_attempts && nondet_int());
  __CPROVER_assert(attempts <= 5000, "the attempts are limited");
}
