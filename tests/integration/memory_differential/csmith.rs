//! Csmith programs with pointers, structs, unions and bit-fields.

use itertools::Itertools;
use unloop::Property;

use super::execution::{Behaviour, Comparison, PRELUDE, run_interpreter, run_natively, select_data_model};
use crate::common::{CommandOutput, TestDirectory, get_seed_range};

const CSMITH_OPTIONS: &str = "--concise --no-argc --pointers --structs --unions --bitfields --packed-struct --arrays \
    --max-funcs 3 --max-block-depth 3 --max-block-size 3 --max-expr-complexity 5 --max-array-dim 2 \
    --max-array-len-per-dim 4 --max-struct-fields 6";

const RUNTIME: &str = "
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#define platform_main_begin()
#define platform_main_end(...)
#define crc32_gentab()
#define transparent_crc(value, ...) hash_value(value)
";

/// Defines the function `name`, such as `safe_add_func_int8_t_s_s`, so that it has no undefined behaviour.
fn define_safe_operation(name: &str) -> Option<String> {
    let (operation, suffix) = name.strip_prefix("safe_")?.split_once("_func_")?;
    let ty = &suffix[..suffix.find("_t")? + 2];
    let result = match operation {
        "unary_minus" => return Some(format!("static {ty} {name}({ty} a) {{ return -(uint64_t)a; }}\n")),
        "add" => "(uint64_t)a + b",
        "sub" => "(uint64_t)a - b",
        "mul" => "(uint64_t)a * b",
        "div" => "b == 0 || b == -1 ? a : a / b",
        "mod" => "b == 0 || b == -1 ? a : a % b",
        "lshift" => "(uint64_t)a << (b & 15)",
        "rshift" => "a >> (b & 15)",
        _ => panic!("Csmith's function {name} has no definition"),
    };
    Some(format!("static {ty} {name}({ty} a, {ty} b) {{ return {result}; }}\n"))
}

fn generate_program(seed: u64) -> String {
    // Csmith writes `platform.info` to its working directory.
    let directory = TestDirectory::with_files(&[]);
    let mut csmith = directory.build_command("csmith");
    csmith.args(["--seed", &seed.to_string()]).args(CSMITH_OPTIONS.split_whitespace());
    let text = CommandOutput::from_command(&mut csmith).assert_success().get_stdout();
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    let operations = words.unique().filter_map(define_safe_operation).join("");
    text.replace("#include \"csmith.h\"", &format!("{PRELUDE}{RUNTIME}{operations}"))
}

#[test]
fn interpreter_agrees_with_gcc_on_csmith_checksums() {
    let mut comparison = Comparison::default();
    for seed in get_seed_range(8) {
        let (program, data_model) = (generate_program(seed), select_data_model(seed));
        let expected = run_natively(&program, 1, data_model, &[]).remove(0);
        let actual = match expected {
            Behaviour::Timeout => Behaviour::Timeout,
            _ => run_interpreter(&program, 1, data_model, Property::UnreachCall).remove(0),
        };
        let mut label = format!("UNLOOP_FIRST_SEED={seed}, {data_model:?}");
        if expected != actual {
            let path = format!("{}/csmith-{seed}.c", env!("CARGO_TARGET_TMPDIR"));
            std::fs::write(&path, program).unwrap();
            label += &format!(", {path}");
        }
        comparison.record_result(&expected, &actual, &label);
    }
    comparison.assert_agreement();
}
