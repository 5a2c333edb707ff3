/* `metres` exceeds 2^32, so the verdict depends on the width of long. */
extern void abort(void);
void reach_error(void) { abort(); }

int main(void) {
  unsigned long metres = 0;
  for (int trip = 0; trip < 5000000; trip++)
    metres += 1000;
  if (metres / 1000 != 5000000)
    reach_error();
  return 0;
}
