/* A short loop that CBMC unwinds. */
int main(void) {
  unsigned char key[4];
  for (int i = 0; i < 4; i++) key[i] = i;
  __CPROVER_assert(key[3] == 3, "the last byte is set");
}
