/* Arrays that are too large for CBMC to encode. */
#include <assert.h>
#define COUNT 100000
int source[COUNT], target[COUNT];
int main(void) {
  for (int i = 0; i < COUNT; i++) source[i] = 2 * i;
  for (int i = 0; i < COUNT; i++) target[COUNT - 1 - i] = source[i];
  for (int i = 0; i < COUNT; i++) assert(target[i] == 2 * (COUNT - 1 - i));
}
