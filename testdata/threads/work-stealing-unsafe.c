// As work-stealing.c, but the test leaves room for one cell less than is claimed.
#include <pthread.h>

extern void reach_error(void);
extern int __VERIFIER_nondet_int(void);
extern void __unloop_check_pair(int);
extern int __unloop_other(int);

#define CHUNK 5
#define CAPACITY 100000

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int data[CAPACITY];
int len, next;

void *worker(void *unused) {
  int c = 0, end = 0;
  pthread_mutex_lock(&lock);
  if (next % CHUNK != 0) reach_error();
  if (next + CHUNK - 1 <= len) {
    c = next;
    end = next + CHUNK;
    next = end;
  }
  pthread_mutex_unlock(&lock);

  while (c < end) {
    if (c < 0) reach_error();
    if (c >= len) reach_error();
    __unloop_check_pair(c != __unloop_other(c));
    data[c] = 1;
    c = c + 1;
  }
  return 0;
}

int main(void) {
  pthread_t thread;
  len = __VERIFIER_nondet_int();
  if (len <= 0 || len > CAPACITY) return 0;
  while (1) pthread_create(&thread, 0, worker, 0);
}
