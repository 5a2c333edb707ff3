/* Rounding makes repeated addition differ from multiplication. */
float climb(float goal) {
  float x = 0;
  while (x < goal)
    x += 0.1f;
  return x;
}
