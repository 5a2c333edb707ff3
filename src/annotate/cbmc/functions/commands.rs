//! The parts of the commands that prove one function against its contract.

use itertools::Itertools;

use crate::analyze::contracts::functions::find_proof_functions;
use crate::annotate::dialect::{Context, format_command};
use crate::c::link::restore_names;
use crate::c::print::IntWidth;
use crate::ir::{FunctionId, IntType};

const HARNESS_NAME: &str = "unloop_harness";
const HARNESS_PATH: &str = "annotated-harness.c";

/// One run of CBMC.
pub struct FunctionProof {
    pub entry: String,
    /// The index of the C file that the harness includes and so replaces, and the harness's path.
    pub replaced_file: Option<(usize, &'static str)>,
    /// Writes the harness.
    pub harness_command: Option<String>,
    /// The options of `goto-instrument` that enforce a contract and replace calls.
    pub contract_options: Vec<String>,
}

/// Returns the proof of each function with a contract and a body, and then that of each entry function.
pub fn list_proofs(context: &Context) -> Vec<FunctionProof> {
    let program = &context.scoped.memory.program;
    let prove_function = |id: &FunctionId| {
        let (function, name) = (&program.functions[*id], restore_names(&program.functions[*id].name));
        let types = function.parameters.iter().map(|parameter| match program.get_variable(*parameter).ty {
            IntType::POINTER => "void *",
            ty => IntWidth::from_target(context.program.get_target()).get_type_name(ty),
        });
        // An uninitialized variable has an arbitrary value.
        let declarations = types.enumerate().map(|(index, ty)| format!("{ty} unloop_{index}; ")).join("");
        let arguments = (0..function.parameters.len()).map(|index| format!("unloop_{index}")).join(", ");
        let file = context.program.find_c_file(function.span.first).unwrap_or(0);
        let include = format!("#include \"{}\"", context.options.output_paths[file].display());
        // `--dfcc` fails if the program mentions `free` and no reachable function calls it.
        let prologue = if context.program.unit.is_name_used("free") { "void free(void *); free(0); " } else { "" };
        let harness = format!("void {HARNESS_NAME}(void) {{ {prologue}{declarations}{name}({arguments}); }}");
        FunctionProof {
            entry: HARNESS_NAME.into(),
            replaced_file: Some((file, HARNESS_PATH)),
            harness_command: Some(format_command(["printf", "%s\\n", &include, &harness]) + " > " + HARNESS_PATH),
            contract_options: [vec!["--enforce-contract".into(), name], list_replacements(context, *id)].concat(),
        }
    };
    let prove_entry = |entry: &str| FunctionProof {
        entry: entry.into(),
        replaced_file: None,
        harness_command: None,
        contract_options: program.find_function(entry).map(|id| list_replacements(context, id)).unwrap_or_default(),
    };
    let functions =
        context.functions.contracts.keys().filter(|id| !context.functions.assumed.contains(id)).map(prove_function);
    functions.chain(context.list_entries().into_iter().map(prove_entry)).collect()
}

/// Returns the options that replace the calls in `caller`, and in the functions that are inlined in it.
fn list_replacements(context: &Context, caller: FunctionId) -> Vec<String> {
    let (program, contracts) = (&context.scoped.memory.program, &context.functions.contracts);
    let functions = find_proof_functions(program, contracts, caller).into_iter();
    let replaced =
        functions.filter(|id| *id != caller && (contracts.contains_key(id) || context.functions.assumed.contains(id)));
    replaced
        .flat_map(|id| ["--replace-call-with-contract".into(), restore_names(&program.functions[id].name)])
        .collect()
}
