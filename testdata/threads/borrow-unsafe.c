// As borrow.c, but a thread puts back two less than it took.
#include <pthread.h>

extern void reach_error(void);
extern int __VERIFIER_nondet_int(void);

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int g;

void *borrower(void *unused) {
  pthread_mutex_lock(&lock);
  while (g <= 0) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
  }
  int x = g;
  g = 0;
  pthread_mutex_unlock(&lock);

  x = x - 2;
  pthread_mutex_lock(&lock);
  g = x;
  pthread_mutex_unlock(&lock);

  pthread_mutex_lock(&lock);
  if (g < 0) reach_error();
  pthread_mutex_unlock(&lock);
  return 0;
}

int main(void) {
  pthread_t thread;
  g = __VERIFIER_nondet_int();
  if (g < 0) return 0;
  while (1) pthread_create(&thread, 0, borrower, 0);
}
