/* Models of the C library. This file is not preprocessed. It uses these primitives, which builtins.rs lowers:
 *   allocate(size), release(pointer), is_freeable(pointer), may_allocation_fail(), does_allocation_fail(),
 *   copy_bytes(to, from, size), move_bytes(to, from, size), fill_bytes(to, byte, size), require_readable(from, size),
 *   require_argument(condition): no verdict if the condition is false,
 *   choose_magnitude(): an input,
 *   report_no_memory(): sets errno to ENOMEM,
 *   get_unmodelled_int(): the result of an output function; no verdict may depend on it or on errno,
 *   checks_all_undefined_behaviour(): 0 under a property for which only actual accesses matter.
 */
typedef __typeof__(sizeof(0)) __unloop_size_t;

static void *__unloop_malloc(__unloop_size_t size) {
  if (__unloop_may_allocation_fail()) {
    if (size > (__unloop_size_t)-1 / 2 || __unloop_does_allocation_fail()) return __unloop_report_no_memory(), (void *)0;
  }
  return __unloop_allocate(size);
}

static void __unloop_free(void *pointer) { __unloop_release(pointer); }

static void *__unloop_calloc(__unloop_size_t count, __unloop_size_t size) {
  if (size != 0 && count > (__unloop_size_t)-1 / size) return __unloop_report_no_memory(), (void *)0;
  void *object = __unloop_malloc(count * size);
  if (object) __unloop_fill_bytes(object, 0, count * size);
  return object;
}

static void *__unloop_realloc(void *old_object, __unloop_size_t size) {
  if (!__unloop_is_freeable(old_object)) __unloop_release(old_object);
  void *object = __unloop_malloc(size);
  if (!old_object) return object;
  if (object) {
    __unloop_size_t old_size = __CPROVER_OBJECT_SIZE(old_object);
    __unloop_copy_bytes(object, old_object, old_size < size ? old_size : size);
  }
  /* glibc frees the object for a size of 0, and returns null. */
  if (object || size == 0) __unloop_release(old_object);
  return object;
}

static void *__unloop_memmove(void *destination, const void *source, __unloop_size_t size) {
  if (__unloop_checks_all_undefined_behaviour() || size != 0) __unloop_move_bytes(destination, source, size);
  return destination;
}

static void *__unloop_memcpy(void *destination, const void *source, __unloop_size_t size) {
  if (__unloop_checks_all_undefined_behaviour()) __unloop_copy_bytes(destination, source, size);
  else if (size != 0) __unloop_move_bytes(destination, source, size);
  return destination;
}

static void *__unloop_mempcpy(void *destination, const void *source, __unloop_size_t size) {
  return (char *)__unloop_memcpy(destination, source, size) + size;
}

static void *__unloop_memset(void *destination, int byte, __unloop_size_t size) {
  if (__unloop_checks_all_undefined_behaviour() || size != 0) __unloop_fill_bytes(destination, byte, size);
  return destination;
}

static void __unloop_bzero(void *destination, __unloop_size_t size) { __unloop_memset(destination, 0, size); }

static void __unloop_explicit_bzero(void *destination, __unloop_size_t size) { __unloop_memset(destination, 0, size); }

/* Only the sign of a comparison is specified, so its magnitude is an input. The choices 0 and 1, which the interpreter
 * tries, give the results of gcc's constant folding and of glibc. */
static int __unloop_compare_bytes(unsigned char left, unsigned char right) {
  if (left == right) return 0;
  int magnitude = __unloop_choose_magnitude();
  if (magnitude == 1) return left - right;
  if (magnitude <= 0) magnitude = 1;
  return left < right ? -magnitude : magnitude;
}

static int __unloop_memcmp(const void *left, const void *right, __unloop_size_t size) {
  const unsigned char *left_bytes = left, *right_bytes = right;
  if (__unloop_checks_all_undefined_behaviour() || size != 0) {
    __unloop_require_readable(left, size);
    __unloop_require_readable(right, size);
  }
  for (__unloop_size_t index = 0; index < size; index++)
    if (left_bytes[index] != right_bytes[index]) return __unloop_compare_bytes(left_bytes[index], right_bytes[index]);
  return 0;
}

static void *__unloop_memchr(const void *start, int byte, __unloop_size_t size) {
  const unsigned char *bytes = start;
  for (__unloop_size_t index = 0; index < size; index++)
    if (bytes[index] == (unsigned char)byte) return (void *)(bytes + index);
  return 0;
}

static void *__unloop_memrchr(const void *start, int byte, __unloop_size_t size) {
  const unsigned char *bytes = start;
  for (; size > 0; size--)
    if (bytes[size - 1] == (unsigned char)byte) return (void *)(bytes + size - 1);
  return 0;
}

static __unloop_size_t __unloop_strlen(const char *string) {
  __unloop_size_t length = 0;
  while (string[length]) length++;
  return length;
}

static __unloop_size_t __unloop_strnlen(const char *string, __unloop_size_t limit) {
  __unloop_size_t length = 0;
  while (length < limit && string[length]) length++;
  return length;
}

static char *__unloop_stpcpy(char *destination, const char *source) {
  __unloop_size_t length = __unloop_strlen(source);
  __unloop_memcpy(destination, source, length + 1);
  destination[length] = 0;
  return destination + length;
}

static char *__unloop_strcpy(char *destination, const char *source) {
  __unloop_stpcpy(destination, source);
  return destination;
}

static void __unloop_require_disjoint(const void *first, __unloop_size_t first_size, const void *second, __unloop_size_t second_size) {
  if (__unloop_checks_all_undefined_behaviour() && __CPROVER_same_object(first, second))
    __unloop_require_argument(__CPROVER_POINTER_OFFSET(first) + first_size <= __CPROVER_POINTER_OFFSET(second) ||
                              __CPROVER_POINTER_OFFSET(second) + second_size <= __CPROVER_POINTER_OFFSET(first));
}

static char *__unloop_strncpy(char *destination, const char *source, __unloop_size_t size) {
  __unloop_size_t length = __unloop_strnlen(source, size);
  __unloop_require_disjoint(destination, size, source, length + (length < size));
  __unloop_memcpy(destination, source, length);
  __unloop_memset(destination + length, 0, size - length);
  return destination;
}

static char *__unloop_strcat(char *destination, const char *source) {
  __unloop_size_t length = __unloop_strlen(destination);
  __unloop_require_disjoint(destination, length, source, 1);
  __unloop_stpcpy(destination + length, source);
  return destination;
}

static char *__unloop_strncat(char *destination, const char *source, __unloop_size_t limit) {
  char *end = destination + __unloop_strlen(destination);
  __unloop_size_t length = __unloop_strnlen(source, limit);
  __unloop_require_disjoint(destination, end - destination + length + 1, source, length + (length < limit));
  __unloop_memcpy(end, source, length);
  end[length] = 0;
  return destination;
}

static int __unloop_strcmp(const char *left, const char *right) {
  __unloop_size_t index = 0;
  while (left[index] && left[index] == right[index]) index++;
  return __unloop_compare_bytes(left[index], right[index]);
}

static int __unloop_strncmp(const char *left, const char *right, __unloop_size_t limit) {
  for (__unloop_size_t index = 0; index < limit; index++)
    if (!left[index] || left[index] != right[index]) return __unloop_compare_bytes(left[index], right[index]);
  return 0;
}

static int __unloop_strncasecmp(const char *left, const char *right, __unloop_size_t limit) {
  for (__unloop_size_t index = 0; index < limit; index++) {
    int left_byte = __unloop_tolower((unsigned char)left[index]), right_byte = __unloop_tolower((unsigned char)right[index]);
    if (!left[index] || left_byte != right_byte) return __unloop_compare_bytes(left_byte, right_byte);
  }
  return 0;
}

static int __unloop_strcasecmp(const char *left, const char *right) { return __unloop_strncasecmp(left, right, -1); }

static char *__unloop_strchr(const char *string, int character) {
  for (; *string != (char)character; string++)
    if (!*string) return 0;
  return (char *)string;
}

static char *__unloop_strrchr(const char *string, int character) {
  return __unloop_memrchr(string, character, __unloop_strlen(string) + 1);
}

static __unloop_size_t __unloop_strspn(const char *string, const char *accepted) {
  __unloop_size_t length = 0;
  while (string[length] && __unloop_strchr(accepted, string[length])) length++;
  return length;
}

static __unloop_size_t __unloop_strcspn(const char *string, const char *rejected) {
  __unloop_size_t length = 0;
  while (string[length] && !__unloop_strchr(rejected, string[length])) length++;
  return length;
}

static char *__unloop_strpbrk(const char *string, const char *accepted) {
  const char *found = string + __unloop_strcspn(string, accepted);
  return *found ? (char *)found : 0;
}

static char *__unloop_strstr(const char *string, const char *pattern) {
  __unloop_size_t length = __unloop_strlen(pattern);
  for (; __unloop_strncmp(string, pattern, length) != 0; string++)
    if (!*string) return 0;
  return (char *)string;
}

static char *__unloop_strndup(const char *string, __unloop_size_t limit) {
  __unloop_size_t length = __unloop_strnlen(string, limit);
  char *copy = malloc(length + 1);
  if (copy) {
    __unloop_copy_bytes(copy, string, length);
    copy[length] = 0;
  }
  return copy;
}

static char *__unloop_strdup(const char *string) { return __unloop_strndup(string, -1); }

static int __unloop_puts(const char *string) {
  __unloop_strlen(string);
  return __unloop_get_unmodelled_int();
}

static int __unloop_putchar(int character) { return __unloop_get_unmodelled_int(); }

static int __unloop_error_number;

static int *__unloop___errno_location(void) { return &__unloop_error_number; }

/* The classes of the "C" locale. With a call of setlocale, these models are not used. */
static int __unloop_require_character(int character) {
  __unloop_require_argument(-128 <= character && character <= 255);
  return character;
}

/* Only whether the result of a classification is 0 is specified, so its magnitude is an input. */
static int __unloop_classify(int character, int is_member) {
  __unloop_require_character(character);
  return __unloop_compare_bytes(is_member ? 255 : 0, 0);
}

static int __unloop_isupper(int c) {
  return __unloop_classify(c, 'A' <= c && c <= 'Z');
}

static int __unloop_islower(int c) {
  return __unloop_classify(c, 'a' <= c && c <= 'z');
}

static int __unloop_isalpha(int c) {
  return __unloop_classify(c, ('A' <= c && c <= 'Z') || ('a' <= c && c <= 'z'));
}

static int __unloop_isdigit(int c) {
  return __unloop_classify(c, '0' <= c && c <= '9');
}

static int __unloop_isalnum(int c) {
  return __unloop_classify(c, ('0' <= c && c <= '9') || ('A' <= c && c <= 'Z') || ('a' <= c && c <= 'z'));
}

static int __unloop_isxdigit(int c) {
  return __unloop_classify(c, ('0' <= c && c <= '9') || ('A' <= c && c <= 'F') || ('a' <= c && c <= 'f'));
}

static int __unloop_isspace(int c) {
  return __unloop_classify(c, c == ' ' || (9 <= c && c <= 13));
}

static int __unloop_isblank(int c) {
  return __unloop_classify(c, c == ' ' || c == 9);
}

static int __unloop_iscntrl(int c) {
  return __unloop_classify(c, (0 <= c && c < 32) || c == 127);
}

static int __unloop_isprint(int c) {
  return __unloop_classify(c, 32 <= c && c < 127);
}

static int __unloop_isgraph(int c) {
  return __unloop_classify(c, 32 < c && c < 127);
}

static int __unloop_ispunct(int c) {
  return __unloop_classify(c, (32 < c && c < 48) || (57 < c && c < 65) || (90 < c && c < 97) || (122 < c && c < 127));
}

/* glibc converts a negative argument other than EOF to unsigned char. */
static int __unloop_convert_character(int c) { return __unloop_require_character(c) < -1 ? c + 256 : c; }

static int __unloop_tolower(int c) { return 'A' <= c && c <= 'Z' ? c + 32 : __unloop_convert_character(c); }

static int __unloop_toupper(int c) { return 'a' <= c && c <= 'z' ? c - 32 : __unloop_convert_character(c); }

/* glibc's macros index this table from -128 to 255. The bits are those of its <ctype.h> on a little-endian target. */
static const unsigned short **__unloop___ctype_b_loc(void) {
  static const unsigned short table[384] = {
    [128 + 0 ... 128 + 8] = 0x0002,
    [128 + 9 ... 128 + 9] = 0x2003,
    [128 + 10 ... 128 + 13] = 0x2002,
    [128 + 14 ... 128 + 31] = 0x0002,
    [128 + 32 ... 128 + 32] = 0x6001,
    [128 + 33 ... 128 + 47] = 0xc004,
    [128 + 48 ... 128 + 57] = 0xd808,
    [128 + 58 ... 128 + 64] = 0xc004,
    [128 + 65 ... 128 + 70] = 0xd508,
    [128 + 71 ... 128 + 90] = 0xc508,
    [128 + 91 ... 128 + 96] = 0xc004,
    [128 + 97 ... 128 + 102] = 0xd608,
    [128 + 103 ... 128 + 122] = 0xc608,
    [128 + 123 ... 128 + 126] = 0xc004,
    [128 + 127 ... 128 + 127] = 0x0002,
  };
  static const unsigned short *origin = table + 128;
  return &origin;
}

static int __unloop_abs(int value) { return value < 0 ? -value : value; }

static long __unloop_labs(long value) { return value < 0 ? -value : value; }

static long long __unloop_llabs(long long value) { return value < 0 ? -value : value; }

static unsigned long long __unloop_reverse_bytes(unsigned long long value, int size) {
  unsigned long long result = 0;
  for (; size > 0; size--, value >>= 8) result = result << 8 | (value & 255);
  return result;
}

static unsigned short __unloop_bswap16(unsigned short value) { return __unloop_reverse_bytes(value, 2); }

typedef unsigned __unloop_uint32_t __attribute__((mode(SI)));

static __unloop_uint32_t __unloop_bswap32(__unloop_uint32_t value) { return __unloop_reverse_bytes(value, 4); }

static unsigned long long __unloop_bswap64(unsigned long long value) { return __unloop_reverse_bytes(value, 8); }

static int __unloop_popcountll(unsigned long long value) {
  int count = 0;
  for (; value; value >>= 1) count += value & 1;
  return count;
}

static int __unloop_popcountl(unsigned long value) { return __unloop_popcountll(value); }

static int __unloop_popcount(unsigned value) { return __unloop_popcountll(value); }

static int __unloop_ctzll(unsigned long long value) {
  __unloop_require_argument(value != 0);
  int count = 0;
  for (; count < 64 && !(value & 1); value >>= 1) count++;
  return count;
}

static int __unloop_ctzl(unsigned long value) { return __unloop_ctzll(value); }

static int __unloop_ctz(unsigned value) { return __unloop_ctzll(value); }

static int __unloop_count_leading_zeros(unsigned long long value, int width) {
  __unloop_require_argument(value != 0);
  for (; width > 0 && value; value >>= 1) width--;
  return width;
}

static int __unloop_clzll(unsigned long long value) { return __unloop_count_leading_zeros(value, 64); }

static int __unloop_clzl(unsigned long value) { return __unloop_count_leading_zeros(value, 8 * sizeof value); }

static int __unloop_clz(unsigned value) { return __unloop_count_leading_zeros(value, 8 * sizeof value); }
