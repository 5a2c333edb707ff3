/* Loop-free contracts for CBMC. Each replaces the function or primitive of the same name in lower/memory/models.c, and
 * allows all its results and failures. This file is not preprocessed. An uninitialized variable has an arbitrary value. */

static void __unloop_require_argument(_Bool condition) {
  __CPROVER_assert(condition, "the arguments of a library function are valid");
}

static void __unloop_require_readable(const void *start, __unloop_size_t size) {
  __CPROVER_assert(__CPROVER_r_ok(start, size), "the memory that a library function reads is valid");
}

static int __unloop_checks_all_undefined_behaviour(void) { return 1; }

static int __unloop_choose_magnitude(void) {
  int magnitude;
  return magnitude;
}

static void __unloop_copy_bytes(void *destination, const void *source, __unloop_size_t size) { memcpy(destination, source, size); }

static void *__unloop_memcpy(void *destination, const void *source, __unloop_size_t size) { return memcpy(destination, source, size); }

static void *__unloop_memset(void *destination, int byte, __unloop_size_t size) { return memset(destination, byte, size); }

static void *__unloop_malloc(__unloop_size_t size) { return malloc(size); }

static void __unloop_release(void *pointer) { free(pointer); }

static _Bool __unloop_is_freeable(void *pointer) {
  return !pointer || (__CPROVER_DYNAMIC_OBJECT(pointer) && !__CPROVER_POINTER_OFFSET(pointer) && __CPROVER_r_ok(pointer, 0));
}

/* CBMC's allocator does not set errno, so each read of errno is arbitrary. */
static int *__unloop___errno_location(void) {
  static int error_number;
  error_number = __unloop_choose_magnitude();
  return &error_number;
}

static int __unloop_ctzll(unsigned long long value) {
  __unloop_require_argument(value != 0);
  return __builtin_ctzll(value);
}

static int __unloop_count_leading_zeros(unsigned long long value, int width) {
  __unloop_require_argument(value != 0);
  return __builtin_clzll(value) - (64 - width);
}

static __unloop_size_t __unloop_count_remaining_bytes(const void *start) {
  __unloop_size_t offset = __CPROVER_POINTER_OFFSET(start), size = __CPROVER_OBJECT_SIZE(start);
  return __CPROVER_r_ok(start, 1) ? size - offset : 0;
}

/* `mode` is a sum of these flags: 1 stops at a 0 in `left`; 2 stops at a mismatch with `right`, instead of at `byte`;
 * 4 ignores case. */
static _Bool __unloop_stops_at(const unsigned char *left, const unsigned char *right, unsigned char byte, int mode, __unloop_size_t index) {
  unsigned char left_byte = left[index];
  if (!(mode & 2)) return left_byte == byte || ((mode & 1) && !left_byte);
  unsigned char right_byte = right[index];
  if (mode & 4) left_byte = __unloop_tolower(left_byte), right_byte = __unloop_tolower(right_byte);
  return left_byte != right_byte || ((mode & 1) && !left_byte);
}

/* Returns the first index below `limit` at which the scan stops, or else `limit`. That no earlier index stops it is
 * assumed only for the first byte, the last byte of each object, and the byte at which the previous scan stopped. */
static __unloop_size_t __unloop_scan_bytes(const void *left, const void *right, unsigned char byte, int mode, __unloop_size_t limit) {
  static const unsigned char *previous_stop;
  __unloop_size_t index, valid_count = __unloop_count_remaining_bytes(left);
  if ((mode & 2) && __unloop_count_remaining_bytes(right) < valid_count) valid_count = __unloop_count_remaining_bytes(right);
  __CPROVER_assume(index <= limit && index <= valid_count);
  if (index > 0) __CPROVER_assume(!__unloop_stops_at(left, right, byte, mode, 0));
  if (index > 0 && index == valid_count) __CPROVER_assume(!__unloop_stops_at(left, right, byte, mode, index - 1));
  if (previous_stop) {
    __unloop_size_t earlier_index = (__unloop_size_t)__CPROVER_POINTER_OFFSET(previous_stop) - __CPROVER_POINTER_OFFSET(left);
    if (earlier_index < index) __CPROVER_assume(!__unloop_stops_at(left, right, byte, mode, earlier_index));
  }
  if (index < limit) {
    __CPROVER_assume(__unloop_stops_at(left, right, byte, mode, index));
    previous_stop = (const unsigned char *)left + index;
  }
  return index;
}

static int __unloop_compare_ranges(const void *left, const void *right, int mode, __unloop_size_t limit) {
  __unloop_size_t index = __unloop_scan_bytes(left, right, 0, mode, limit);
  if (index == limit) return 0;
  unsigned char left_byte = ((const unsigned char *)left)[index], right_byte = ((const unsigned char *)right)[index];
  if (mode & 4) left_byte = __unloop_tolower(left_byte), right_byte = __unloop_tolower(right_byte);
  return __unloop_compare_bytes(left_byte, right_byte);
}

static int __unloop_memcmp(const void *left, const void *right, __unloop_size_t size) {
  __unloop_require_readable(left, size);
  __unloop_require_readable(right, size);
  return __unloop_compare_ranges(left, right, 2, size);
}

static int __unloop_strcmp(const char *left, const char *right) { return __unloop_compare_ranges(left, right, 3, -1); }

static int __unloop_strncmp(const char *left, const char *right, __unloop_size_t limit) {
  return __unloop_compare_ranges(left, right, 3, limit);
}

static int __unloop_strncasecmp(const char *left, const char *right, __unloop_size_t limit) {
  return __unloop_compare_ranges(left, right, 7, limit);
}

static __unloop_size_t __unloop_strnlen(const char *string, __unloop_size_t limit) { return __unloop_scan_bytes(string, 0, 0, 0, limit); }

static __unloop_size_t __unloop_strlen(const char *string) { return __unloop_strnlen(string, -1); }

static void *__unloop_memchr(const void *start, int byte, __unloop_size_t size) {
  __unloop_size_t index = __unloop_scan_bytes(start, 0, byte, 0, size);
  return index < size ? (char *)start + index : 0;
}

static void *__unloop_memrchr(const void *start, int byte, __unloop_size_t size) {
  __unloop_size_t index;
  if (size) __unloop_require_readable(start, size);
  if (index >= size) return 0;
  __CPROVER_assume(((const char *)start)[index] == (char)byte);
  return (char *)start + index;
}

static char *__unloop_strchr(const char *string, int character) {
  const char *found = string + __unloop_scan_bytes(string, 0, character, 1, -1);
  return *found == (char)character ? (char *)found : 0;
}

static __unloop_size_t __unloop_strspn(const char *string, const char *set) {
  __unloop_size_t length;
  __unloop_strlen(set);
  __CPROVER_assume(length <= __unloop_strlen(string));
  return length;
}

static __unloop_size_t __unloop_strcspn(const char *string, const char *set) { return __unloop_strspn(string, set); }

static char *__unloop_strstr(const char *string, const char *pattern) {
  __unloop_size_t index, pattern_length = __unloop_strlen(pattern), length = __unloop_strlen(string);
  return index <= length && pattern_length <= length - index ? (char *)string + index : 0;
}
