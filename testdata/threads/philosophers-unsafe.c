// As philosophers.c, but the lock is let go between seeing a fork and taking it.
#include <pthread.h>

extern void reach_error(void);
extern int __VERIFIER_nondet_int(void);
extern void __unloop_check_pair(int);
extern int __unloop_other(int);

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int forks, available;

void *philosopher(void *unused) {
  int held = 0;
  while (1) {
    for (int taken = 0; taken < 2; taken++) {
      pthread_mutex_lock(&lock);
      while (available <= 0) {
        pthread_mutex_unlock(&lock);
        pthread_mutex_lock(&lock);
      }
      pthread_mutex_unlock(&lock);
      pthread_mutex_lock(&lock);
      available = available - 1;
      held = held + 1;
      if (available < 0) reach_error();
      if (held < 0 || held > 2) reach_error();
      if (available + held > forks) reach_error();
      pthread_mutex_unlock(&lock);
      __unloop_check_pair(available + held + __unloop_other(held) <= forks);
    }

    if (held != 2) reach_error();

    for (int returned = 0; returned < 2; returned++) {
      pthread_mutex_lock(&lock);
      available = available + 1;
      held = held - 1;
      if (held < 0 || held > 2) reach_error();
      if (available + held > forks) reach_error();
      pthread_mutex_unlock(&lock);
    }
  }
}

int main(void) {
  pthread_t thread;
  forks = __VERIFIER_nondet_int();
  if (forks < 2) return 0;
  available = forks;
  while (1) pthread_create(&thread, 0, philosopher, 0);
}
