/* The loop has a second entry. */
int count(int n, int resume) {
  int i = 0, total = 0;
  if (resume) goto middle;
  while (i < n) {
    total += 2;
  middle:
    i++;
  }
  return total;
}
