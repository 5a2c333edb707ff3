// Any number of customers draw tickets and wait to be served. Only one is at the counter.
extern void reach_error(void);
extern void __VERIFIER_atomic_begin(void), __VERIFIER_atomic_end(void);
#include <pthread.h>

int next, serving, busy;

void *customer(void *unused) {
  __VERIFIER_atomic_begin();
  int ticket = next++;
  __VERIFIER_atomic_end();
  while (serving != ticket) {}
  busy = 1;
  if (busy != 1) reach_error();
  busy = 0;
  serving++;
  return 0;
}

int main(void) {
  pthread_t thread;
  while (1) pthread_create(&thread, 0, customer, 0);
}
