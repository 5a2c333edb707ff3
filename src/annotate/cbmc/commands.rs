//! The commands that check the contracts, chosen so that CBMC cannot accept a wrong one.

use std::collections::BTreeSet;

use itertools::Itertools;
use memchr::memmem;

use super::functions::{FunctionProof, list_proofs};
use super::nesting::{LoopBody, find_callees, is_opaque_effect, iter_operations};
use crate::annotate::dialect::{Context, Note, format_command};
use crate::c::link::restore_names;
use crate::ir::contract::LoopOutcome;
use crate::ir::{AllocationKind, Failure, FunctionId, MemoryOp, Op, Property, Storage};

const BINARY: &str = "annotated.gb";
/// The bound that the instrumented loops need.
const MIN_UNWINDING_BOUND: u64 = 2;
/// For loops whose count is unknown, such as those of `strlen`. The unwinding assertions report a larger count.
const GUESSED_UNWINDING_BOUND: u64 = 65;
/// Prints the options that keep the static initializers, which `--apply-loop-contracts` would drop.
const STATICS_SCRIPT: &str = "/^Pretty/ { name = $3 } /^Flags/ { keep = /static_lifetime/ && name !~ /^__CPROVER/ } \
    /^Location/ && keep && $3 { print \"--nondet-static-exclude\", $3 \":\" name }";

pub struct CommandBuilder<'a> {
    pub context: &'a Context<'a>,
    pub outcomes: &'a [LoopOutcome],
    /// For each loop.
    pub bodies: &'a [LoopBody],
    pub contracted_loops: &'a [usize],
}

impl CommandBuilder<'_> {
    /// The error says why no command is sound.
    pub fn build_commands(&self) -> Result<Vec<String>, Note> {
        self.reject_static_locals()?;
        let proofs = list_proofs(self.context);
        let mut commands = proofs.iter().flat_map(|proof| self.build_proof_commands(proof)).collect_vec();
        // The exit status is 0 only if every command succeeds.
        commands.iter_mut().rev().skip(1).for_each(|command| command.push_str(" &&"));
        Ok(commands)
    }

    fn build_proof_commands(&self, proof: &FunctionProof) -> Vec<String> {
        let Context { settings, options, .. } = self.context;
        let (entry, has_harness) = (&*proof.entry, proof.harness_command.is_some());
        let mut commands =
            proof.harness_command.iter().cloned().chain(self.build_compile_commands(proof)).collect_vec();
        let instrument = |arguments: &[&str]| format_command([&["goto-instrument"], arguments, &[BINARY; 2]].concat());
        commands.push(instrument(&["--drop-unused-functions"]));
        commands.extend(self.has_volatile_inputs().then(|| instrument(&["--nondet-volatile"])));
        let error_functions = settings.list_error_functions(options.property).into_iter();
        for name in error_functions.filter(|name| self.context.program.unit.is_name_used(name)) {
            commands.push(instrument(&["--remove-function-body", name]));
            let body_option = "--generate-function-body-options";
            commands.push(instrument(&["--generate-function-body", name, body_option, "assert-false"]));
        }
        if !self.contracted_loops.is_empty() || !proof.contract_options.is_empty() {
            let mut command = "goto-instrument".to_owned();
            if self.needs_dynamic_frames() || !proof.contract_options.is_empty() {
                let options = proof.contract_options.iter().map(String::as_str);
                command += &format!(" {}", format_command(["--dfcc", entry].into_iter().chain(options)));
            }
            // In a harness, `is_fresh` excludes the sizes that CBMC cannot represent only if allocation may fail.
            if settings.malloc_may_fail == Some(false) && !has_harness {
                command += " --no-malloc-may-fail";
            }
            if self.has_writable_statics() && !has_harness {
                commands
                    .push(format!("statics=$(goto-instrument --show-symbol-table {BINARY} | awk '{STATICS_SCRIPT}')"));
                command += " $statics";
            }
            commands.push(format!("{command} --apply-loop-contracts {BINARY} {BINARY}"));
        }
        let mut cbmc_options = self.list_cbmc_options();
        if has_harness {
            cbmc_options.retain(|option| option != "--no-malloc-may-fail");
            // A pointer that the contract does not describe may alias anything.
            let checks_pointers = matches!(options.property, Property::All | Property::ValidMemsafety);
            cbmc_options.extend((!checks_pointers).then(|| "--pointer-check".into()));
        }
        commands.push(format!("cbmc {BINARY} {}", cbmc_options.join(" ")));
        commands
    }

    fn build_compile_commands(&self, proof: &FunctionProof) -> Vec<String> {
        let Context { program, options, .. } = self.context;
        let mut arguments = program.list_compiler_arguments();
        let mut paths = options.output_paths.iter().map(|path| path.display().to_string()).collect_vec();
        if let Some((index, harness)) = proof.replaced_file {
            paths[index] = harness.into();
        }
        // The output may be in another directory than the input and its headers.
        let directory = program.files[0].path.parent().filter(|_| !options.edits_all_files && program.files.len() > 1);
        let directory = directory.filter(|directory| !directory.as_os_str().is_empty());
        arguments[0].splice(..0, directory.map(|directory| format!("-I{}", directory.display())));
        // Unlike `cbmc` and the inference, `goto-cc` does not define this macro.
        if options.uses_macros || program.files.iter().any(|file| memmem::find(&file.text, b"__CPROVER__").is_some()) {
            arguments.iter_mut().for_each(|arguments| arguments.insert(0, "-D__CPROVER__".into()));
        }
        for (file, name) in self.list_clashing_statics() {
            arguments[file].push(format!("-D{name}={name}_in_file_{}", file + 1));
        }
        let compile = |arguments: &[String], rest: &[&str]| {
            format_command(
                ["goto-cc"].into_iter().chain(arguments.iter().map(String::as_str)).chain(rest.iter().copied()),
            )
        };
        let link_options = ["--function", &proof.entry, "-o", BINARY];
        if arguments.iter().all_equal() {
            return vec![compile(&[&arguments[0][..], &paths].concat(), &link_options)];
        }
        let objects = (0..paths.len()).map(|index| format!("annotated-{index}.gb")).collect_vec();
        let files = itertools::izip!(&arguments, &paths, &objects);
        let commands = files.map(|(arguments, path, object)| compile(arguments, &["-c", path, "-o", object]));
        let target_options = arguments[0].iter().filter(|argument| argument.starts_with("-m")).cloned().collect_vec();
        commands.chain([compile(&[target_options, objects.clone()].concat(), &link_options)]).collect()
    }

    /// Returns the index of a C file and a name, for each `static` that a contract depends on and that `goto-cc` would
    /// rename when it links that file. It does not rename the occurrences in clauses.
    fn list_clashing_statics(&self) -> BTreeSet<(usize, String)> {
        let Context { program, scoped, .. } = self.context;
        let clashes = self.contracted_loops.iter().filter_map(|&index| {
            let scope = &scoped.loops[index];
            let texts = scope.lvalues.iter().map(|lvalue| &lvalue.text);
            let names = texts.chain([&scoped.memory.program.functions[scope.function].name]);
            program.list_clashing_statics(scope.span.first, &names.map(|name| restore_names(name)).collect_vec())
        });
        clashes.flat_map(|(file, names)| names.into_iter().map(move |name| (file, name))).collect()
    }

    fn list_cbmc_options(&self) -> Vec<String> {
        let (settings, property) = (self.context.settings, self.context.options.property);
        let (checks, is_default) = (settings.optional_checks, property == Property::All);
        let has_label = self.iter_all_operations().any(|op| *op == Op::Fail(Failure::ErrorLabel));
        let (unit, checks_cleanup) = (&self.context.program.unit, property == Property::ValidMemcleanup);
        let selections = [
            (!is_default, "--no-standard-checks"),
            (is_default && settings.wraps, "--no-signed-overflow-check"),
            (property == Property::NoOverflow && !settings.wraps, "--signed-overflow-check"),
            (property == Property::ValidMemsafety, "--pointer-check --bounds-check"),
            (checks_cleanup, "--memory-cleanup-check"),
            (property == Property::Termination, "--no-self-loops-to-assumptions"),
            (has_label && property.is_violated_by(Failure::ErrorLabel), "--error-label ERROR"),
            (settings.malloc_may_fail == Some(false), "--no-malloc-may-fail"),
            (settings.malloc_may_fail != Some(false) && !is_default, "--malloc-may-fail --malloc-fail-null"),
            (checks.unsigned_overflow, "--unsigned-overflow-check"),
            (checks.conversion, "--conversion-check"),
            (checks.pointer_overflow, "--pointer-overflow-check"),
            (self.checks_leaks(), "--memory-leak-check"),
            // The SAT back end ignores a quantifier over a symbolic range.
            (
                self.has_inferred_quantifier()
                    || ["__CPROVER_forall", "__CPROVER_exists"].iter().any(|name| unit.is_name_used(name)),
                "--z3",
            ),
            // With 32-bit pointers, more object bits would let the offsets in large objects wrap.
            (self.context.program.get_target().pointer_size == 8, "--object-bits 11"),
        ];
        let selected = selections.into_iter().filter(|(is_selected, _)| *is_selected).map(|(_, words)| words.into());
        selected.chain([format!("--slice-formula --unwind {} --unwinding-assertions", self.compute_bound())]).collect()
    }

    fn has_inferred_quantifier(&self) -> bool {
        self.contracted_loops.iter().any(|index| {
            matches!(&self.outcomes[*index], LoopOutcome::Contract(contract)
                if contract.element_invariants.iter().any(|invariant| invariant.count_variables() > 0))
        })
    }

    fn compute_bound(&self) -> u64 {
        let bounds = self.outcomes.iter().enumerate().map(|(index, outcome)| match outcome {
            _ if self.contracted_loops.contains(&index) => 0,
            LoopOutcome::Bounded(count) => count + 1,
            LoopOutcome::Unreachable => 0,
            LoopOutcome::Contract(_) | LoopOutcome::Unsupported(_) => GUESSED_UNWINDING_BOUND,
        });
        let memory = &self.context.scoped.memory;
        let is_scanning = |id: &FunctionId| {
            let name = &memory.program.functions[*id].name;
            memory.library_functions.contains(id) && ["str", "cmp", "chr"].iter().any(|part| name.contains(part))
        };
        let has_other_loop = self.has_recursion() || self.find_live_functions().iter().any(is_scanning);
        bounds.chain(has_other_loop.then_some(GUESSED_UNWINDING_BOUND)).fold(MIN_UNWINDING_BOUND, u64::max)
    }

    /// Without `--dfcc`, CBMC rejects `do` loops, deletes recursive calls, does not check library functions against the
    /// frame, and misses a leak inside an iteration.
    fn needs_dynamic_frames(&self) -> bool {
        let Context { program, scoped, .. } = self.context;
        let is_do_loop = |index: &usize| program.get_spelling(scoped.loops[*index].span.first) == "do";
        let is_unchecked = |op: &Op| match op {
            Op::Memory(op) if let MemoryOp::Allocate { kind, .. } = **op => {
                kind == AllocationKind::Heap && self.checks_leaks()
            }
            Op::Memory(op) => {
                matches!(
                    **op,
                    MemoryOp::Store { .. } | MemoryOp::Copy { .. } | MemoryOp::Fill { .. } | MemoryOp::Free { .. }
                )
            }
            other => is_opaque_effect(other),
        };
        let has_unchecked_effect = |id: &FunctionId| {
            let is_model = scoped.memory.library_functions.contains(id);
            let mut operations = iter_operations(&scoped.memory.program.functions[*id]);
            operations.any(|op| if is_model { is_unchecked(op) } else { is_opaque_effect(op) })
        };
        self.has_recursion()
            || self.contracted_loops.iter().any(|index| {
                let LoopBody { callees, inner_loops, has_opaque_effect } = &self.bodies[*index];
                *has_opaque_effect
                    || inner_loops.iter().chain([index]).any(is_do_loop)
                    || callees.iter().any(has_unchecked_effect)
            })
    }

    /// In both modes, CBMC lets a loop assign a callee's `static` local, and does not havoc it.
    fn reject_static_locals(&self) -> Result<(), Note> {
        let Context { program, scoped, .. } = self.context;
        for &index in self.contracted_loops {
            let (scope, functions) = (&scoped.loops[index], &scoped.memory.program.functions);
            let callees = self.bodies[index].callees.difference(&scoped.memory.library_functions);
            // An inferred frame has the static locals that are in scope at the loop.
            let has_frame = matches!(self.outcomes[index], LoopOutcome::Contract(_));
            let own = (scope.function, if has_frame { scope.span } else { functions[scope.function].span });
            for (id, span) in callees.map(|id| (*id, functions[*id].span)).chain([own]) {
                let mut body = (span.first..span.last).skip_while(|token| program.get_spelling(*token) != "{");
                if body.any(|token| program.get_spelling(token) == "static" && !self.declares_one_constant(token)) {
                    let text = format!(
                        "no command checks this contract soundly: CBMC ignores assignments to the static locals of `{}`",
                        functions[id].name
                    );
                    return Err(Note { span: scope.span, text });
                }
            }
        }
        Ok(())
    }

    /// Whether the declaration with the storage class at `token` certainly declares one object, which is `const`.
    fn declares_one_constant(&self, mut token: u32) -> bool {
        let program = self.context.program;
        let (mut is_const, mut is_in_initializer) = (program.get_spelling(token - 1) == "const", false);
        loop {
            match program.get_spelling(token) {
                ";" => return is_const,
                "," | "" => return false,
                "(" if !is_in_initializer => return false,
                "(" | "[" | "{" => token = program.find_closing_bracket(token),
                "=" => is_in_initializer = true,
                word @ ("const" | "*") if !is_in_initializer => is_const = word == "const",
                _ => {}
            }
            token += 1;
        }
    }

    /// CBMC treats a `volatile` object as ordinary memory, unless its reads are made nondeterministic.
    fn has_volatile_inputs(&self) -> bool {
        let is_register_read = |op: &Op| {
            matches!(op, Op::Memory(op)
                if matches!(&**op, MemoryOp::Load { address, is_volatile: true, .. } if address.evaluate_constant().is_some()))
        };
        self.context.scoped.memory.objects.values().any(|object| object.has_volatile_part)
            || self.iter_all_operations().any(is_register_read)
    }

    fn checks_leaks(&self) -> bool {
        self.context.settings.optional_checks.memory_leak || self.context.options.property.is_about_memory()
    }

    fn has_writable_statics(&self) -> bool {
        let memory = &self.context.scoped.memory;
        memory.has_writable_static_object()
            || memory.program.variables.values().any(|variable| matches!(variable.storage, Storage::Static { .. }))
    }

    fn find_live_functions(&self) -> BTreeSet<FunctionId> {
        find_callees(self.context.scoped, self.context.scoped.memory.program.entry)
    }

    fn iter_all_operations(&self) -> impl Iterator<Item = &Op> {
        self.context.scoped.memory.program.functions.values().flat_map(iter_operations)
    }

    fn has_recursion(&self) -> bool {
        let scoped = self.context.scoped;
        self.find_live_functions().into_iter().any(|id| {
            let callees = iter_operations(&scoped.memory.program.functions[id]).filter_map(Op::get_callee);
            find_callees(scoped, callees).contains(&id)
        })
    }
}
