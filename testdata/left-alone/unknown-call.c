/* A function from another file may change the global. */
int pending;
extern void poll(void);

void drain(void) {
  while (pending > 0) {
    poll();
    pending--;
  }
}
