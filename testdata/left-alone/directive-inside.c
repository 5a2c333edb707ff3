/* Another configuration compiles another body. */
int count(int n) {
  int i = 0;
  while (i < n) {
#ifdef FAST
    i += 2;
#else
    i += 1;
#endif
  }
  return i;
}
