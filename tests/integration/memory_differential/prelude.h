/* Replaces the system headers, which take longer to parse than a small program. */
typedef __SIZE_TYPE__ size_t;
#define offsetof __builtin_offsetof
#define alloca __builtin_alloca
int __VERIFIER_nondet_int(void);
void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), free(void *);
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
void *memchr(const void *, int, size_t);
int memcmp(const void *, const void *, size_t), strcmp(const char *, const char *), printf(const char *, ...);
size_t strlen(const char *);
char *strcpy(char *, const char *), *strncpy(char *, const char *, size_t), *strcat(char *, const char *);
char *strchr(const char *, int), *strdup(const char *);

unsigned long long checksum;
static void hash_value(unsigned long long value) { checksum = (checksum ^ checksum >> 29) * 1000003 + value + 1; }
static void hash_sign(int value) { hash_value((value > 0) - (value < 0)); }
static void hash_bytes(const void *start, size_t size) {
  for (size_t index = 0; index < size; index++) hash_value(((const unsigned char *)start)[index]);
}
