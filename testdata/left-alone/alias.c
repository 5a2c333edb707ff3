/* The pointer may point at the bound. */
int limit;

int fill(int *slot) {
  int i = 0;
  while (i < limit) {
    *slot -= 1;
    i++;
  }
  return i;
}
