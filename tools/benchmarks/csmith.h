/* Minimal runtime for Csmith programs. Csmith's own header takes longer to parse than a small program. */

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

int printf(const char *, ...);
int setitimer(int, const void *, void *);

static uint64_t crc32_context;

/* Some programs do not terminate, so this sets a timeout of 0.2 s of user CPU time. */
static void platform_main_begin(void) {
  long one_shot_timer[4] = {0, 0, 0, 200000};
  setitimer(1 /* ITIMER_VIRTUAL */, one_shot_timer, 0);
}

static void crc32_gentab(void) {}

#define transparent_crc(value, name, is_verbose) (crc32_context = crc32_context * 1000003 + (uint64_t)(value))
#define platform_main_end(checksum, is_verbose) printf("checksum = %llx\n", checksum)
