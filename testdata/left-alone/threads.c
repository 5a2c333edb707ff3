/* The other thread can see each value of the counter. */
#include <assert.h>
#include <pthread.h>

static int progress;

static void *watch(void *unused) {
  assert(progress != 500);
  return unused;
}

int main(void) {
  pthread_t watcher;
  pthread_create(&watcher, 0, watch, 0);
  while (progress < 1000)
    progress++;
  return pthread_join(watcher, 0);
}
