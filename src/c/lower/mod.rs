//! Typed lowering from lang-c syntax trees to the IR and the statement outline.
//!
//! Lowering is optimistic: it initially assumes that every integer object is an IR variable and every function can be
//! modelled. Violations are recorded in [`ProgramFlags`], and the file is lowered again until those reach a fixpoint.

mod attributes;
mod call_effects;
mod calls;
mod check_pragmas;
mod compatibility;
mod conditions;
mod contracts;
mod declarations;
mod declarators;
mod enumerations;
mod expressions;
pub(super) mod extensions;
mod fields;
mod functions;
mod graph;
mod initializers;
mod layout;
mod literals;
mod lvalues;
mod memory;
mod names;
mod opaque;
mod operands;
mod optional_checks;
mod order;
mod promotion;
mod quantifiers;
mod selections;
mod skipped;
mod statements;
mod tags;
#[cfg(test)]
mod tests;
mod threads;
mod types;

use std::collections::BTreeSet;
use std::rc::Rc;

use cranelift_entity::PrimaryMap;
use extensions::{Extensions, Unsupported};
use functions::{Definition, FunctionInfo};
use graph::Graph;
use lang_c::ast::ExternalDeclaration;
pub(super) use memory::{MODEL_PREFIX, MODELS};
use memory::{MemoryLoweringState, MemoryMode};
use names::{SymbolTable, split_words};
use order::OperandGroup;
pub use promotion::Promotion;
use rustc_hash::{FxHashMap, FxHashSet};
use threads::ThreadLoweringState;
pub use threads::UnsupportedConstruct;
use types::{Origin, Record, Type};

use super::Settings;
use super::outline::Statement;
use super::parse::syntax::{Item, Syntax, Tree};
use crate::ir::{Expr, Failure, FunctionId, IntType, Op, Program, Span, Storage, VarId, Variable};

pub struct Lowered {
    pub program: Program,
    /// The statement outline of each function, or `None` if the function is not modelled.
    pub bodies: PrimaryMap<FunctionId, Option<Statement>>,
    /// Maps each file-scope function and object to the token index of its first declaration.
    pub first_declared: FxHashMap<Rc<str>, u32>,
    /// Maps each file-scope integer typedef to the token index of its first declaration.
    pub integer_typedefs: FxHashMap<Rc<str>, u32>,
    pub depends_on_data_model: bool,
    pub depends_on_char_sign: bool,
    pub calls: CallDiagnostics,
    /// The variable of each field of the [`Promotion`] that has a type.
    pub promoted_variables: Vec<Option<VarId>>,
    /// The first construct that prevents modelling threads or memory, if either is requested.
    unsupported_construct: Option<UnsupportedConstruct>,
    memory: MemoryLoweringState,
}

/// Mismatches between the file's function calls and declarations.
#[derive(Default)]
pub struct CallDiagnostics {
    /// The functions that are called without a declaration, and so implicitly return `int`.
    pub undeclared: BTreeSet<Rc<str>>,
    /// The names that a compiler would reject: called inconsistently with their declaration, or declared with
    /// conflicting types or linkage.
    pub conflicting: BTreeSet<Rc<str>>,
}

pub fn lower_program(syntax: &Syntax, settings: &Settings, promotion: Promotion) -> Lowered {
    lower_to_fixpoint(ProgramFlags { promotion, ..ProgramFlags::default() }, syntax, settings)
}

/// Lowers `syntax` with thread operations and shared variables modelled.
pub fn lower_program_with_threads(syntax: &Syntax, settings: &Settings) -> Result<Program, UnsupportedConstruct> {
    let lowered = lower_to_fixpoint(ProgramFlags { models_threads: true, ..ProgramFlags::default() }, syntax, settings);
    lowered.unsupported_construct.map_or(Ok(lowered.program), Err)
}

fn lower_to_fixpoint(mut flags: ProgramFlags, syntax: &Syntax, settings: &Settings) -> Lowered {
    let Some(first_item) = syntax.items.first() else { return Lowered::new(settings) };
    let extensions = Extensions::scan_extensions(syntax);
    flags.has_constructors = extensions.startup.is_some();
    flags.has_exit_handlers = extensions.startup.is_some();
    loop {
        let previous_count = flags.count_entries();
        let lowered = Lowerer::new(syntax, settings, &extensions, first_item, &mut flags).lower_translation_unit();
        if flags.count_entries() == previous_count {
            debug_assert_eq!(lowered.program.verify_functions(), Ok(()));
            return lowered;
        }
    }
}

impl Lowered {
    fn new(settings: &Settings) -> Self {
        Self {
            program: Program {
                wraps: settings.wraps,
                has_explicit_entry: settings.entry.is_some(),
                ..Program::default()
            },
            bodies: PrimaryMap::new(),
            first_declared: FxHashMap::default(),
            integer_typedefs: FxHashMap::default(),
            depends_on_data_model: false,
            depends_on_char_sign: false,
            calls: CallDiagnostics::default(),
            promoted_variables: Vec::new(),
            unsupported_construct: None,
            memory: MemoryLoweringState::default(),
        }
    }
}

/// Identifies an object across lowering passes: the token index of its name in its first declaration.
type ObjectKey = u32;

/// Whole-program properties that one construct can establish and that affect the lowering of others. They grow
/// monotonically across passes.
#[derive(Default)]
struct ProgramFlags {
    /// Whether thread operations are modelled. Fixed before the first pass.
    models_threads: bool,
    /// Set if memory is modelled. Fixed before the first pass.
    memory_mode: Option<MemoryMode>,
    promotion: Promotion,
    memory_objects: FxHashSet<ObjectKey>,
    /// The functions that a call through a pointer may reach, if memory is modelled.
    address_taken_functions: BTreeSet<Rc<str>>,
    /// The reason why each unmodelled function is unsupported, keyed by its first token index.
    unmodelled: FxHashMap<u32, Unsupported>,
    /// The first token of each function that may return without a value that a caller uses.
    missing_results: FxHashSet<u32>,
    /// For each call that may not return, the failures of the operands that another evaluation order executes before
    /// it.
    masked_failures: BTreeSet<(Span, Failure)>,
    /// The groups of operands, by the span of the first, in which one that may not return precedes one that may fail.
    masking_groups: FxHashSet<Span>,
    /// The static objects that any code writes, if threads are modelled.
    written_statics: FxHashSet<ObjectKey>,
    /// The functions and objects whose definition another file may replace.
    weak: FxHashSet<Rc<str>>,
    has_threads: bool,
    has_exit_handlers: bool,
    has_constructors: bool,
    /// Whether an error function may be called through a pointer.
    error_functions_escape: bool,
    /// Whether a function that fails an assertion may be called through a pointer.
    assertions_escape: bool,
}

impl ProgramFlags {
    fn models_memory(&self) -> bool {
        self.memory_mode.is_some()
    }

    fn is_over_approximation(&self) -> bool {
        self.memory_mode.is_some_and(|mode| mode.over_approximates)
    }

    fn count_entries(&self) -> usize {
        let flags = [
            self.has_threads,
            self.has_exit_handlers,
            self.has_constructors,
            self.error_functions_escape,
            self.assertions_escape,
        ];
        let sizes = [
            self.memory_objects.len(),
            self.unmodelled.len(),
            self.missing_results.len(),
            self.masked_failures.len(),
            self.masking_groups.len(),
            self.written_statics.len(),
            self.weak.len(),
            self.promotion.field_types.iter().flatten().count(),
            self.address_taken_functions.len(),
        ];
        sizes.into_iter().chain(flags.map(usize::from)).sum()
    }
}

/// The state of one lowering pass.
struct Lowerer<'a> {
    syntax: &'a Syntax,
    settings: &'a Settings,
    extensions: &'a Extensions,
    flags: &'a mut ProgramFlags,
    output: Lowered,
    /// The object key of each non-temporary variable.
    object_keys: FxHashMap<VarId, ObjectKey>,
    records: Vec<Record>,
    names: SymbolTable,
    callables: FxHashMap<Rc<str>, FunctionInfo<'a>>,
    /// The definition of each function, indexed by `FunctionId`.
    definitions: PrimaryMap<FunctionId, Definition<'a>>,
    /// File-scope names that unmodelled code can access. They are resolved after all external declarations are
    /// processed.
    exposed: Vec<Rc<str>>,
    /// The tokens of unparsed declarations; each may be a declared name.
    unparsed_words: FxHashSet<&'a str>,
    /// The accesses of each group of unsequenced operands with side effects.
    unsequenced: Vec<OperandGroup>,
    /// The number of enclosing operands that are being lowered a second time, as the first of their group.
    reordering_depth: usize,
    /// Maps each snapshot temporary to the shared variable that it was read from.
    snapshots: FxHashMap<VarId, VarId>,
    /// The variables of objects that are defined `const`.
    read_only: FxHashSet<VarId>,
    /// The file-scope objects that have a definition.
    defined_objects: FxHashSet<Rc<str>>,
    /// The symbolic constant that is true if enums are unsigned. Created when an operation first depends on it.
    enumeration_signedness: Option<VarId>,
    functions_omitting_result: Vec<FunctionId>,
    /// The functions whose result some call uses.
    used_results: FxHashSet<FunctionId>,
    /// The number of labels, static variables and assembly statements lowered so far.
    unique_entity_count: usize,
    compound_literal_count: usize,
    /// The indices of the `struct`, `union` and `enum` tokens in the current function.
    tag_keywords: Vec<u32>,
    threads: ThreadLoweringState,
    item: &'a Item,
    function: Option<FunctionId>,
    graph: Graph,
    /// The innermost statement that is being lowered.
    statement_span: Span,
    /// False within the operand of `sizeof` or `typeof`.
    is_evaluated: bool,
    expression_depth: usize,
}

impl<'a> Lowerer<'a> {
    fn new(
        syntax: &'a Syntax,
        settings: &'a Settings,
        extensions: &'a Extensions,
        item: &'a Item,
        flags: &'a mut ProgramFlags,
    ) -> Self {
        Self {
            syntax,
            settings,
            extensions,
            flags,
            output: Lowered::new(settings),
            object_keys: FxHashMap::default(),
            records: Vec::new(),
            names: SymbolTable::new(),
            callables: FxHashMap::default(),
            definitions: PrimaryMap::new(),
            exposed: Vec::new(),
            unparsed_words: FxHashSet::default(),
            unsequenced: Vec::new(),
            reordering_depth: 0,
            snapshots: FxHashMap::default(),
            read_only: FxHashSet::default(),
            defined_objects: FxHashSet::default(),
            enumeration_signedness: None,
            functions_omitting_result: Vec::new(),
            used_results: FxHashSet::default(),
            unique_entity_count: 0,
            compound_literal_count: 0,
            tag_keywords: Vec::new(),
            threads: ThreadLoweringState::default(),
            item,
            function: None,
            graph: Graph::new(),
            statement_span: item.span,
            is_evaluated: true,
            expression_depth: 0,
        }
    }

    fn lower_translation_unit(mut self) -> Lowered {
        self.declare_promoted_variables();
        self.process_linker_pragmas();
        for item in &self.syntax.items {
            self.item = item;
            self.lower_external_declaration(item);
        }
        self.define_declared_contracts();
        let mut accesses = PrimaryMap::new();
        let entry = self.settings.entry.as_deref().unwrap_or("main");
        if self.flags.models_memory() {
            self.resolve_function_id(&entry.into());
        }
        self.resolve_exposed_names();
        // `definitions` grows in this loop: a system header's function is added on its first reference.
        while accesses.len() < self.definitions.len() {
            accesses.push(self.lower_function_body(accesses.next_key()));
            self.resolve_exposed_names();
        }
        self.demote_conflicts(&accesses);
        self.check_definitions(&accesses);
        self.add_promoted_effects();
        if self.flags.has_constructors {
            self.clear_initial_values();
        }
        self.output.program.entry = self.callables.get(entry).and_then(|callable| callable.id);
        self.output.program.has_threads = self.flags.has_threads;
        self.output.unsupported_construct =
            self.flags.models_threads.then(|| self.find_unsupported_thread_construct()).flatten();
        if self.flags.models_memory() {
            self.output.unsupported_construct = self.finish_memory_program();
        }
        self.output
    }

    /// Exposes the names in `#pragma weak` and `#pragma redefine_extname`, which can alias a function or object.
    fn process_linker_pragmas(&mut self) {
        for (_, text) in &self.syntax.pragmas {
            let mut words = split_words(text).map(Rc::from);
            let (Some(kind), names) = (words.next(), Vec::from_iter(words)) else { continue };
            if matches!(&*kind, "weak" | "redefine_extname") {
                self.flags.weak.extend(names.first().cloned());
                self.exposed.extend(names);
            }
        }
    }

    fn lower_external_declaration(&mut self, item: &'a Item) {
        match item.get_tree() {
            Tree::Parsed(ExternalDeclaration::Declaration(declaration)) => self.lower_declaration(&declaration.node),
            Tree::Parsed(ExternalDeclaration::StaticAssert(_)) => {}
            Tree::Parsed(ExternalDeclaration::FunctionDefinition(definition)) => self.define_function(&definition.node),
            Tree::Unparsed { header: Some(header), .. } => self.define_function(header),
            Tree::Unparsed { name: Some(name), .. } => self.define_unparsed_function(name.clone()),
            Tree::Unparsed { .. } => {
                self.unparsed_words.extend(self.syntax.iter_spellings(item.span));
                if !self.syntax.is_system_token(item.span.first) {
                    self.expose_words(item.span);
                }
            }
        }
    }

    fn clear_initial_values(&mut self) {
        for variable in self.output.program.variables.values_mut() {
            if let Storage::Static { initial, .. } = &mut variable.storage {
                *initial = None;
            }
        }
    }

    fn get_span(&self, node: lang_c::span::Span) -> Span {
        self.item.get_token_span(node)
    }

    /// Records that the program depends on the compiler setting `origin`.
    fn record_type_dependency(&mut self, origin: Origin) {
        if self.function.is_some() || !self.syntax.is_system_token(self.item.span.first) {
            self.output.depends_on_data_model |= origin == Origin::DataModel;
            self.output.depends_on_char_sign |= origin == Origin::PlainChar;
        }
    }

    /// Marks the current function as unmodelled in the next pass, because of `reason`.
    fn mark_function_unsupported(&mut self, reason: &str) {
        self.mark_function_unsupported_at(reason, self.item.span);
    }

    /// Like [`Self::mark_function_unsupported`], for the construct at `span`.
    fn mark_function_unsupported_at(&mut self, reason: &str, span: Span) {
        if self.function.is_some() {
            self.record_unsupported_construct(self.item.span, reason, span);
        }
    }

    fn record_unsupported_construct(&mut self, definition: Span, reason: &str, span: Span) {
        self.flags.unmodelled.entry(definition.first).or_insert_with(|| Unsupported { reason: reason.into(), span });
    }

    /// Marks the object `key` as a memory object in the next pass.
    fn demote_to_memory(&mut self, key: ObjectKey) {
        if self.is_evaluated {
            self.flags.memory_objects.insert(key);
        }
    }

    fn demote_variable(&mut self, variable: VarId) {
        if let Some(&key) = self.object_keys.get(&variable) {
            self.demote_to_memory(key);
        }
    }

    /// Returns the IR variable for the object `key`, or `None` if the object is in memory.
    fn create_object_variable(&mut self, name: &Rc<str>, key: ObjectKey, ty: &Type, storage: Storage) -> Option<VarId> {
        let is_external = ty.get_leaf_type().has_volatile_qualifier && matches!(storage, Storage::Static { .. });
        let is_memory = ty.get_leaf_type().is_volatile || is_external || self.flags.memory_objects.contains(&key);
        let element_type =
            if self.flags.models_memory() { self.get_scalar_type(ty) } else { ty.get_leaf_type().as_int() };
        let element_type = element_type.filter(|_| !is_memory)?;
        let length = if ty.is_array() { Some(self.lower_element_count(ty)?) } else { None };
        let is_static = self.flags.models_threads && matches!(storage, Storage::Static { .. });
        if let Some(&id) = self.threads.statics.get(&(key, name.clone())).filter(|_| is_static) {
            return Some(id);
        }
        let id = self.output.program.add_variable(Variable {
            name: name.clone(),
            ty: element_type,
            storage,
            function: self.function,
            length,
        });
        self.threads.statics.extend(is_static.then(|| ((key, name.clone()), id)));
        self.object_keys.insert(id, key);
        self.read_only.extend(ty.get_leaf_type().is_const.then_some(id));
        Some(id)
    }

    /// Returns the element count of the flattened array type `ty`, as a constant or a temporary.
    fn lower_element_count(&mut self, ty: &Type) -> Option<Expr> {
        let count = ty.count_elements()?;
        Some(self.materialize_value(count, self.item.span))
    }

    fn create_temporary(&mut self, ty: IntType) -> VarId {
        let name = format!("%{}", self.output.program.variables.len()).into();
        self.output.program.add_variable(Variable {
            name,
            ty,
            storage: Storage::Temporary,
            function: self.function,
            length: None,
        })
    }

    /// Evaluates `value` at the current node, and returns a constant or a temporary that contains the result.
    fn materialize_value(&mut self, value: Expr, span: Span) -> Expr {
        let ty = value.get_type();
        match value {
            Expr::Constant(..) => value,
            Expr::Variable(variable, _) if !self.object_keys.contains_key(&variable) => value,
            _ => {
                let copy = self.create_temporary(ty);
                self.graph.emit_op(Op::Assign(copy, value), span);
                Expr::Variable(copy, ty)
            }
        }
    }

    /// Runs `lower` on a temporary graph. Returns its result, and true if it emitted no operation.
    fn run_on_temporary_graph<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let outer = std::mem::replace(&mut self.graph, Graph::new());
        let start = self.graph.current;
        let result = lower(self);
        let inner = std::mem::replace(&mut self.graph, outer);
        (result, inner.is_unchanged_since(start))
    }
}
