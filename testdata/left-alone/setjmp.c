/* A longjmp comes back into the middle of the loop. */
#include <setjmp.h>

static jmp_buf retry;
static int i, retried;

int main(void) {
  for (i = 0; i < 100; i++) {
    if (setjmp(retry)) retried++;
  }
  if (!retried) {
    i = 40;
    longjmp(retry, 1);
  }
  return i;
}
