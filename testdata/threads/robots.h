// Any number of robots enter a grid of WIDTH by HEIGHT cells at its corner and wander. No two share a cell.
// With CARELESS, a robot lets go of the lock between looking at a cell and moving there.
#include <pthread.h>

extern void reach_error(void);
extern int __VERIFIER_nondet_int(void);
extern void __unloop_check_pair(int);
extern int __unloop_other(int);

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int grid[WIDTH * HEIGHT];

#define CELL(x, y) grid[(y) * WIDTH + (x)]

void *robot(void *unused) {
  int x = 0, y = 0;
  pthread_mutex_lock(&lock);
  while (CELL(0, 0) != 0) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
  }
  CELL(0, 0) = CELL(0, 0) + 1;
  pthread_mutex_unlock(&lock);

  while (1) {
    if (x < 0 || x >= WIDTH) reach_error();
    if (y < 0 || y >= HEIGHT) reach_error();
    __unloop_check_pair(x != __unloop_other(x) || y != __unloop_other(y));

    int direction = __VERIFIER_nondet_int(), to_x = x, to_y = y;
    if (direction == 0) to_x = x + 1;
    else if (direction == 1) to_x = x - 1;
    else if (direction == 2) to_y = y + 1;
    else to_y = y - 1;
    if (to_x < 0 || to_x >= WIDTH || to_y < 0 || to_y >= HEIGHT) continue;

    pthread_mutex_lock(&lock);
    if (CELL(x, y) != 1) reach_error();
    if (CELL(to_x, to_y) == 0) {
#ifdef CARELESS
      pthread_mutex_unlock(&lock);
      pthread_mutex_lock(&lock);
#endif
      CELL(to_x, to_y) = CELL(to_x, to_y) + 1;
      CELL(x, y) = CELL(x, y) - 1;
      x = to_x;
      y = to_y;
    }
    int any = __VERIFIER_nondet_int();
    if (any >= 0 && any < WIDTH * HEIGHT && (grid[any] < 0 || grid[any] > 1)) reach_error();
    pthread_mutex_unlock(&lock);
  }
}

int main(void) {
  pthread_t thread;
  while (1) pthread_create(&thread, 0, robot, 0);
}
