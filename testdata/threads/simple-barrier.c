// Exactly `n` threads meet once. None passes before all have arrived.
#include <pthread.h>

extern void reach_error(void);
extern int __VERIFIER_nondet_int(void);

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int n, arrived, passed;

void *party(void *unused) {
  pthread_mutex_lock(&lock);
  if (passed != 0) reach_error();
  arrived = arrived + 1;
  pthread_mutex_unlock(&lock);

  pthread_mutex_lock(&lock);
  while (arrived < n) {
    if (arrived < 1) reach_error();
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
  }
  pthread_mutex_unlock(&lock);

  pthread_mutex_lock(&lock);
  if (arrived < n) reach_error();
  passed = passed + 1;
  if (passed < 0) reach_error();
  if (passed > arrived) reach_error();
  if (arrived > n) reach_error();
  pthread_mutex_unlock(&lock);
  return 0;
}

int main(void) {
  pthread_t thread;
  n = __VERIFIER_nondet_int();
  if (n < 1) return 0;
  for (int i = 0; i < n; i++) pthread_create(&thread, 0, party, 0);
  pthread_exit(0);
}
