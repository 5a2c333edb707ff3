/* Hardware may change the counter between iterations. */
volatile int ticks;

int wait_for(int n) {
  int polls = 0;
  while (ticks < n) {
    ticks++;
    polls++;
  }
  return polls;
}
