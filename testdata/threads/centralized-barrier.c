// Exactly `n` threads meet again and again. The last to arrive resets the count and reverses the sense.
#include <pthread.h>

extern void reach_error(void);
extern int __VERIFIER_nondet_int(void);
extern void __unloop_check_pair(int);
extern int __unloop_other(int);

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int n, count, sense;

void *party(void *unused) {
  int mine = 0, rounds = 0;
  while (1) {
    mine = 1 - mine;
    if (mine < 0 || mine > 1) reach_error();

    pthread_mutex_lock(&lock);
    if (sense < 0 || sense > 1) reach_error();
    if (count < 1) reach_error();
    if (count > n) reach_error();
    count = count - 1;
    if (count < 0) reach_error();
    int missing = count;
    pthread_mutex_unlock(&lock);

    if (missing == 0) {
      __unloop_check_pair(0);
      pthread_mutex_lock(&lock);
      if (count != 0) reach_error();
      count = n;
      pthread_mutex_unlock(&lock);

      pthread_mutex_lock(&lock);
      sense = mine;
      pthread_mutex_unlock(&lock);
    } else {
      pthread_mutex_lock(&lock);
      while (sense != mine) {
        pthread_mutex_unlock(&lock);
        pthread_mutex_lock(&lock);
      }
      pthread_mutex_unlock(&lock);
    }

    pthread_mutex_lock(&lock);
    if (sense != mine) reach_error();
    pthread_mutex_unlock(&lock);
    rounds = rounds + 1;
    __unloop_check_pair(rounds - __unloop_other(rounds) <= 1);
  }
}

int main(void) {
  pthread_t thread;
  n = __VERIFIER_nondet_int();
  if (n < 1) return 0;
  count = n;
  for (int i = 0; i < n; i++) pthread_create(&thread, 0, party, 0);
  pthread_exit(0);
}
