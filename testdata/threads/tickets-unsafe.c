// Drawing a ticket is not atomic, so two customers can get the same one.
extern void reach_error(void);
#include <pthread.h>

int next, serving, busy;

void *customer(void *unused) {
  int ticket = next++;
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
