//! Classifies external functions by name.

use crate::ir::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionClass {
    /// Returns a nondeterministic value of its result type.
    Input,
    /// Terminates the execution if its argument is false.
    Assume,
    /// Fails and terminates the execution if its argument is false.
    Assert,
    /// Fails if its argument is false, and continues the execution.
    Check,
    FailAssertion,
    Abort,
    /// Runs the exit handlers and terminates the execution.
    Exit,
    Unreachable,
    /// Returns its first argument.
    Expect,
    /// Does not call back into the program.
    Leaf,
    /// May return twice, leave arguments unevaluated or be a check, so that its caller cannot be modelled.
    Unmodelled,
    Unknown,
}

/// C library and verifier functions that take no callback and whose implicit declaration is adequate.
const LEAF_FUNCTIONS: &str = "printf fprintf sprintf snprintf vprintf vfprintf vsprintf vsnprintf puts fputs putchar putc fputc \
    scanf fscanf sscanf getchar getc fgetc fgets fopen fclose fflush perror free memcmp strcmp strncmp atoi atol strtol \
    strtoul rand srand random time clock abs isalpha isdigit isalnum isspace isupper islower toupper tolower \
    __ctype_b_loc __errno_location __VERIFIER_atomic_begin __VERIFIER_atomic_end";

/// Leaf functions for which gcc has a built-in result type other than `int`, even without a declaration.
const TYPED_LEAF_FUNCTIONS: &str = "malloc calloc realloc alloca memcpy memmove memset memchr strlen strnlen strcpy strncpy \
    strcat strncat strchr strrchr strstr strdup strspn strcspn fread fwrite labs llabs fabs fabsf sqrt sqrtf pow exp \
    log sin cos tan floor ceil round fmod fmin fmax";

/// The gcc builtins, without the `__builtin_` prefix, that evaluate each argument once and take no callback.
const GCC_LEAF_BUILTINS: &str = "bswap16 bswap32 bswap64 clz clzl clzll ctz ctzl ctzll clrsb clrsbl clrsbll ffs ffsl ffsll \
    parity parityl parityll popcount popcountl popcountll imaxabs add_overflow sub_overflow mul_overflow sadd_overflow \
    saddl_overflow saddll_overflow ssub_overflow ssubl_overflow ssubll_overflow smul_overflow smull_overflow \
    smulll_overflow uadd_overflow uaddl_overflow uaddll_overflow usub_overflow usubl_overflow usubll_overflow \
    umul_overflow umull_overflow umulll_overflow va_start va_end va_copy prefetch huge_val huge_valf huge_vall inf inff \
    infl nan nanf nanl isnan isinf isinf_sign isfinite isnormal signbit signbitf signbitl isnanf isnanl isinff isinfl \
    fpclassify isgreater isgreaterequal isless \
    islessequal islessgreater isunordered return_address frame_address assume_aligned expect_with_probability \
    extract_return_addr __memcpy_chk __memmove_chk __memset_chk __strcpy_chk __strncpy_chk __strcat_chk __strncat_chk \
    __sprintf_chk __snprintf_chk __vsprintf_chk __vsnprintf_chk copysign copysignf fabsl mempcpy stpcpy";

/// The CBMC builtins, without the `__CPROVER_` prefix, that evaluate each argument once and take no callback.
const CBMC_LEAF_BUILTINS: &str = "r_ok w_ok rw_ok same_object POINTER_OBJECT POINTER_OFFSET OBJECT_SIZE DYNAMIC_OBJECT \
    LIVE_OBJECT WRITEABLE_OBJECT is_invalid_pointer pointer_in_range havoc_object havoc_slice printf input output \
    array_set array_copy array_replace array_equal allocate overflow_plus overflow_minus overflow_mult overflow_shl \
    overflow_unary_minus isnand isnanf isinfd isinff isfinited isfinitef isnormald isnormalf signd signf";

/// The variables that the C library reads or writes, even if the program defines them.
const LIBRARY_VARIABLES: &str = "errno h_errno optarg opterr optind optopt optreset daylight timezone tzname signgam \
    environ getdate_err error_message_count error_one_per_line argp_err_exit_status obstack_exit_failure \
    re_max_failures re_syntax_options rexecoptions svc_max_pollfd __daylight __timezone __signgam \
    __libc_single_threaded _nl_msg_cat_cntr";

/// The functions that the C library calls by name, so that a program can replace them.
pub const ALLOCATOR_FUNCTIONS: [&str; 4] = ["malloc", "calloc", "realloc", "free"];

pub fn is_library_variable(name: &str) -> bool {
    is_listed(LIBRARY_VARIABLES, name)
}

/// True if `name` is a `<ctype.h>` function, which indexes a table with an argument that must be `EOF` or an `unsigned
/// char`.
pub fn is_character_function(name: &str) -> bool {
    let functions = "isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit tolower toupper";
    is_listed(functions, name.trim_start_matches("__builtin_"))
}

fn is_leaf_function(name: &str) -> bool {
    let is_library_leaf = |name| is_listed(LEAF_FUNCTIONS, name) || is_listed(TYPED_LEAF_FUNCTIONS, name);
    is_library_leaf(name)
        || name
            .strip_prefix("__builtin_")
            .is_some_and(|name| is_library_leaf(name) || is_listed(GCC_LEAF_BUILTINS, name))
        || name.strip_prefix("__CPROVER_").is_some_and(|name| is_listed(CBMC_LEAF_BUILTINS, name))
        || name.starts_with("__CPROVER_uninterpreted_")
}

/// Whether `name` is one of the space-separated words of `list`.
pub fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub fn classify_function(name: &str) -> FunctionClass {
    match name {
        "__CPROVER_assume" | "__VERIFIER_assume" => FunctionClass::Assume,
        "assert" | "__VERIFIER_assert" => FunctionClass::Assert,
        "__CPROVER_assert" | "__CPROVER_precondition" | "__CPROVER_postcondition" => FunctionClass::Check,
        "abort" | "_Exit" | "__builtin_abort" | "__builtin_trap" => FunctionClass::Abort,
        "exit" | "_exit" | "quick_exit" => FunctionClass::Exit,
        "__builtin_unreachable" => FunctionClass::Unreachable,
        "__builtin_expect" => FunctionClass::Expect,
        "setjmp" | "_setjmp" | "sigsetjmp" | "__sigsetjmp" | "getcontext" | "swapcontext" | "vfork" => {
            FunctionClass::Unmodelled
        }
        "__builtin_longjmp" | "__CPROVER_atomic_begin" | "__CPROVER_atomic_end" | "__CPROVER_fence" => {
            FunctionClass::Unknown
        }
        _ if is_assertion_failure_function(name) => FunctionClass::FailAssertion,
        _ if name.starts_with("__VERIFIER_nondet_") || name.starts_with("nondet_") => FunctionClass::Input,
        _ if is_leaf_function(name) => FunctionClass::Leaf,
        _ if name.starts_with("__builtin_") || name.starts_with("__CPROVER_") => FunctionClass::Unmodelled,
        _ => FunctionClass::Unknown,
    }
}

pub fn is_assertion_failure_function(name: &str) -> bool {
    matches!(name, "__assert_fail" | "__assert_perror_fail" | "__assert" | "__assert_rtn" | "__assert_func" | "_assert")
}

/// True if compilers or verifiers predefine the type of `name`, so that an undeclared call may not return `int`.
pub fn has_builtin_type(name: &str) -> bool {
    ["__builtin_", "__sync_", "__atomic_", "__CPROVER_"].iter().any(|prefix| name.starts_with(prefix))
        || is_listed(TYPED_LEAF_FUNCTIONS, name)
}

/// Returns the undefined behaviours that the function `name` has for some integer arguments.
pub fn get_arithmetic_failures(name: &str, wraps: bool) -> &'static [Failure] {
    match name.trim_start_matches("__builtin_") {
        "abs" | "labs" | "llabs" | "imaxabs" if !wraps => &[Failure::Overflow],
        "div" | "ldiv" | "lldiv" | "imaxdiv" => &[Failure::Overflow, Failure::DivisionByZero],
        "clz" | "clzl" | "clzll" | "ctz" | "ctzl" | "ctzll" => &[Failure::BadShift],
        _ => &[],
    }
}

pub fn is_thread_creation_function(name: &str) -> bool {
    matches!(name, "pthread_create" | "thrd_create" | "clone" | "CreateThread" | "_beginthread" | "_beginthreadex")
}

pub fn is_exit_registration_function(name: &str) -> bool {
    matches!(name, "atexit" | "at_quick_exit" | "on_exit" | "__cxa_atexit")
}
