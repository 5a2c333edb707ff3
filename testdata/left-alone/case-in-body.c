/* A case label is a second entry too. */
int pairs(int n) {
  int moved = 0;
  switch (n % 2) {
  case 0:
    do {
      moved++;
    case 1:
      moved++;
      n -= 2;
    } while (n > 0);
  }
  return moved;
}
