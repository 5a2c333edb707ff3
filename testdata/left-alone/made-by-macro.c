/* The loop is only a part of what the macro expands to, so it has no text of its own. */
#define COUNT_AND_RETURN(n) int i = 0; while (i < (n)) i++; return i

int count(int n) {
  COUNT_AND_RETURN(n);
}
