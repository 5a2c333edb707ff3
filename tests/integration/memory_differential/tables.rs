//! Fixed programs whose checksums must be those of gcc and glibc.

use itertools::Itertools;
use unloop::DataModel;

use super::execution::Comparison;
use crate::common::get_testdata_path;

const LIBRARY_DECLARATIONS: &str = r#"
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <string.h>
int abs(int), puts(const char *), putchar(int);
long labs(long);
long long llabs(long long);
static const char *const strings[] = {"", "a", "ab", "Ab", "abcab", "ca", "b\377"};
static const unsigned long long numbers[] = {1, 6, 0x80, 0x1234, 0x80000100, 0x0123456789abcdef, -1};
#define FOR_STRINGS(statement) \
  for (int pair = 0; pair < 49; pair++) { \
    const char *left = strings[pair / 7], *right = strings[pair % 7]; \
    size_t size = pair % (strlen(left) + 2); \
    char buffer[16] = "xyz\0uuuuuuuuuuu"; \
    statement; \
  }
#define VALUE(call) FOR_STRINGS(hash_value(call))
#define SIGN(call) FOR_STRINGS(hash_sign(call))
#define FOUND(call) FOR_STRINGS(const char *found = call; hash_value(found ? found - left : -1))
#define WRITTEN(call) FOR_STRINGS(hash_value((char *)call - buffer); hash_bytes(buffer, 16))
#define ALLOCATED(call) FOR_STRINGS(char *copy = call; hash_bytes(copy, strlen(copy)); free(copy))
#define CLASS(name) for (int c = -128; c < 256; c++) hash_value(2 * !name(c) + !(name)(c))
#define MAPPING(name) for (int c = -128; c < 256; c++) hash_value(name(c))
#define BITS(name) for (int index = 0; index < 7; index++) hash_value(name(numbers[index]))
static void run$(void) {}
"#;

const LIBRARY_CALLS: &str = r#"
char *bytes = malloc(3); bytes[2] = 7; hash_value(bytes[2]); free(bytes); free(0)
short *zeros = calloc(3, 2); hash_bytes(zeros, 6); free(zeros); hash_value(!calloc(-1, 2))
char *bytes = realloc(0, 3); strcpy(bytes, "ab"); bytes = realloc(realloc(bytes, 9), 2); hash_bytes(bytes, 2); free(bytes)
WRITTEN(memcpy(buffer + 1, left, size))
WRITTEN(mempcpy(buffer + 1, left, size))
WRITTEN(memmove(buffer + pair % 3, buffer + 1, size))
WRITTEN(memset(buffer + 1, pair * 50, size))
WRITTEN((bzero(buffer + 1, size), buffer))
WRITTEN((explicit_bzero(buffer + 1, size), buffer))
WRITTEN(strcpy(buffer, left))
WRITTEN(stpcpy(buffer, left))
WRITTEN(strncpy(buffer, right, size))
WRITTEN(strcat(buffer, left))
WRITTEN(strncat(buffer, right, size))
SIGN(memcmp(left, strncpy(buffer, right, 8), size))
SIGN(strcmp(left, right))
SIGN(strncmp(left, right, size))
SIGN(strcasecmp(left, right))
SIGN(strncasecmp(left, right, size))
FOUND(memchr(left, *right + 256, size))
FOUND(memrchr(left, *right, size))
FOUND(strchr(left, *right + 256))
FOUND(strrchr(left, *right))
FOUND(strpbrk(left, right))
FOUND(strstr(left, right))
VALUE(strlen(left))
VALUE(strnlen(right, size))
VALUE(strspn(left, right))
VALUE(strcspn(left, right))
VALUE(abs(pair - 9) + labs(pair - 20) + llabs(pair - 30))
ALLOCATED(strdup(left))
ALLOCATED(strndup(right, size))
putchar('a'); puts("b"); printf("%s %d\n", "c", 1)
errno = 5; hash_value(errno); hash_value(&errno == __errno_location())
CLASS(isupper); CLASS(islower); CLASS(isalpha); CLASS(isdigit)
CLASS(isalnum); CLASS(isxdigit); CLASS(isspace); CLASS(isblank)
CLASS(iscntrl); CLASS(isprint); CLASS(isgraph); CLASS(ispunct)
hash_bytes(*__ctype_b_loc() - 128, 768)
MAPPING(tolower); MAPPING(toupper)
BITS(__builtin_bswap16); BITS(__builtin_bswap32); BITS(__builtin_bswap64)
BITS(__builtin_popcount); BITS(__builtin_popcountl); BITS(__builtin_popcountll)
BITS(__builtin_ctz); BITS(__builtin_ctzl); BITS(__builtin_ctzll)
BITS(__builtin_clz); BITS(__builtin_clzl); BITS(__builtin_clzll)
"#;

/// Compares `texts`, each of which is a complete case or the body of one.
fn compare_texts<'a>(texts: impl Iterator<Item = &'a str>) {
    let complete_case =
        |text: &str| if text.contains("run$") { text.into() } else { format!("static void run$(void) {{ {text}; }}") };
    let cases = texts.map(complete_case).collect_vec();
    let mut comparison = Comparison::default();
    comparison.compare_cases(&cases, DataModel::Lp64);
    comparison.compare_cases(&cases, DataModel::Ilp32);
    comparison.assert_agreement();
}

#[test]
fn library_models_agree_with_glibc() {
    compare_texts([LIBRARY_DECLARATIONS].into_iter().chain(LIBRARY_CALLS.trim().lines()));
}

#[test]
fn language_constructs_agree_with_gcc() {
    compare_texts(std::fs::read_to_string(get_testdata_path().join("memory_constructs.txt")).unwrap().lines());
}
