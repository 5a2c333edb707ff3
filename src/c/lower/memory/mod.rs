//! Lowers a whole program with its memory modelled: pointers are values, and every object that is not a scalar without
//! an alias has an address and a layout. What remains unmodelled, such as floating point, is opaque as in other modes.

mod accesses;
mod builtins;
mod calls;
mod declared_contracts;
mod external_calls;
mod initializers;
mod instructions;
mod library;
mod lifetimes;
mod objects;
mod overlaps;
mod pointers;
mod reinterpretations;
mod scopes;
mod statics;

use std::collections::BTreeSet;
use std::rc::Rc;

use super::order::Access;
pub use accesses::AddressedLvalue;
use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
pub use library::{MODEL_PREFIX, MODELS};
pub use lifetimes::Lifetimes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::types::{Kind, Type};
use super::{Lowerer, ProgramFlags, UnsupportedConstruct, lower_to_fixpoint};
use crate::c::{TranslationUnit, VolatileReads};
use crate::ir::contract::{Scope, ScopedProgram};
use crate::ir::{
    FunctionId, IntType, MemoryOp, MemoryProgram, ObjectId, Op, OrderDependency, Property, Span, StaticObject, VarId,
};

/// The interpreter gives each object an address that is a multiple of this.
const MAX_ALIGNMENT: u64 = 4096;

/// The parameters of lowering with memory modelled.
#[derive(Clone, Copy)]
pub struct MemoryMode {
    property: Property,
    /// The index of the first token of the library models, which follow the user's program.
    first_library_token: u32,
    has_probes: bool,
    records_scopes: bool,
    /// If true, a function with a CBMC contract and no body is a function of the program.
    uses_declared_contracts: bool,
    is_linked: bool,
    /// If true, code that runs before or after the entry function is not an error.
    allows_other_entries: bool,
    /// If true, a call without a body is lowered by its prototype, and a `pure` function may have side effects.
    pub over_approximates: bool,
}

/// The memory-related state of one lowering pass.
pub struct MemoryLoweringState {
    objects: PrimaryMap<ObjectId, StaticObject>,
    /// The object of each file-scope or `extern` name, functions included.
    named_objects: FxHashMap<Rc<str>, ObjectId>,
    /// The declared types, in order. A struct may be completed after an object of its type is declared.
    object_types: Vec<(ObjectId, Type)>,
    /// The objects that have an initializer, which a later tentative definition must not replace.
    initialized_objects: FxHashSet<ObjectId>,
    objects_in_sections: FxHashSet<ObjectId>,
    /// Equal string literals are one object, as in gcc and CBMC.
    string_literals: FxHashMap<Vec<u8>, ObjectId>,
    /// The variables that hold the addresses of automatic objects.
    pub local_addresses: FxHashSet<VarId>,
    /// The result of `summarize_memory_accesses`, once all functions are lowered.
    pub call_accesses: SecondaryMap<FunctionId, Vec<Access>>,
    order_dependencies: Vec<OrderDependency>,
    reinterpretation: Option<Span>,
    /// The target of the first conversion from `void *`.
    untyped_memory_kind: Option<reinterpretations::ElementKind>,
    scopes: Vec<Scope>,
    pub max_alignment: u64,
    /// True if the current function has a `goto`, so that it may execute a declaration twice in one lifetime.
    has_goto: bool,
}

impl Default for MemoryLoweringState {
    fn default() -> Self {
        let make_placeholder = |name: &str| StaticObject { name: name.into(), ..StaticObject::default() };
        Self {
            objects: ["null", "an absolute address", "an invalid pointer"].map(make_placeholder).into_iter().collect(),
            named_objects: FxHashMap::default(),
            object_types: Vec::new(),
            objects_in_sections: FxHashSet::default(),
            initialized_objects: FxHashSet::default(),
            string_literals: FxHashMap::default(),
            local_addresses: FxHashSet::default(),
            call_accesses: SecondaryMap::new(),
            order_dependencies: Vec::new(),
            reinterpretation: None,
            untyped_memory_kind: None,
            scopes: Vec::new(),
            has_goto: false,
            max_alignment: 0,
        }
    }
}

impl TranslationUnit {
    /// Lowers the entry function and all that it may call, with pointers, structs, arrays and the C library modelled, for
    /// deciding `property`.
    pub fn lower_memory_program(&self, property: Property) -> Result<MemoryProgram, UnsupportedConstruct> {
        Ok(self.lower_in_memory_mode(self.make_memory_mode(property))?.memory)
    }

    /// Like [`Self::lower_memory_program`], with a probe at each access path that scalar promotion may replace: a
    /// `MemoryOp::TestAccess` for a write, which has the path's span.
    pub fn lower_probed_program(&self, property: Property) -> Result<MemoryProgram, UnsupportedConstruct> {
        Ok(self.lower_in_memory_mode(MemoryMode { has_probes: true, ..self.make_memory_mode(property) })?.memory)
    }

    /// Like [`Self::lower_memory_program`], with what a contract can name at each loop and function. If
    /// `uses_declared_contracts`, each function with a CBMC contract and no body has a scope, and an opaque body.
    pub fn lower_scoped_program(
        &self,
        property: Property,
        uses_declared_contracts: bool,
    ) -> Result<ScopedProgram, UnsupportedConstruct> {
        self.lower_in_memory_mode(MemoryMode {
            records_scopes: true,
            uses_declared_contracts,
            ..self.make_memory_mode(property)
        })
    }

    /// Like [`Self::lower_scoped_program`], for contracts that are inserted into this unit's own text, also if it is linked.
    pub fn lower_function_scopes(&self, property: Property) -> Result<ScopedProgram, UnsupportedConstruct> {
        self.lower_in_memory_mode(MemoryMode {
            records_scopes: true,
            is_linked: false,
            ..self.make_memory_mode(property)
        })
    }

    /// Like [`Self::lower_scoped_program`], for an analysis that holds in every call of a function, whoever the caller is.
    /// Only loops have scopes, which are those of this unit's own text, also if it is linked.
    pub fn lower_scoped_functions(&self, property: Property) -> Result<ScopedProgram, UnsupportedConstruct> {
        self.lower_loop_scopes(property, false)
    }

    /// Like [`Self::lower_scoped_functions`]. If `over_approximates`, a call without a body is lowered by its prototype.
    pub fn lower_loop_scopes(
        &self,
        property: Property,
        over_approximates: bool,
    ) -> Result<ScopedProgram, UnsupportedConstruct> {
        let mode = MemoryMode {
            over_approximates,
            records_scopes: true,
            allows_other_entries: true,
            is_linked: false,
            ..self.make_memory_mode(property)
        };
        self.lower_in_memory_mode(mode)
    }

    fn make_memory_mode(&self, property: Property) -> MemoryMode {
        let (first_library_token, is_linked) = (self.parsed_unit.syntax.get_token_count(), self.source.is_linked());
        MemoryMode {
            property,
            first_library_token,
            has_probes: false,
            records_scopes: false,
            uses_declared_contracts: false,
            is_linked,
            allows_other_entries: false,
            over_approximates: false,
        }
    }

    fn lower_in_memory_mode(&self, mode: MemoryMode) -> Result<ScopedProgram, UnsupportedConstruct> {
        let original = &self.parsed_unit.syntax;
        let flags = ProgramFlags { memory_mode: Some(mode), ..ProgramFlags::default() };
        let mut lowered = lower_to_fixpoint(flags, &library::append_models(original), &self.settings);
        if let Some(construct) = lowered.unsupported_construct {
            return Err(construct);
        }
        let is_model = |id: &FunctionId| lowered.program.functions[*id].span.first >= mode.first_library_token;
        let library_functions: BTreeSet<_> = lowered.program.functions.keys().filter(is_model).collect();
        let is_function = |scope: &Scope| scope.node == lowered.program.functions[scope.function].entry;
        let (functions, loops): (Vec<_>, Vec<_>) =
            std::mem::take(&mut lowered.memory.scopes).into_iter().partition(is_function);
        let locate_loop = |scope| Some(Scope { span: scopes::find_loop_span(&lowered, &scope)?, ..scope });
        let loops = loops.into_iter().filter_map(locate_loop).sorted_by_key(|scope| scope.span).collect();
        let memory = MemoryProgram {
            program: lowered.program,
            objects: lowered.memory.objects,
            pointer_bytes: original.target.pointer_size,
            are_volatile_reads_inputs: self.settings.volatile_reads == VolatileReads::Nondeterministic,
            checks_leaks: self.settings.optional_checks.memory_leak,
            library_functions,
            order_dependencies: lowered.memory.order_dependencies,
            reinterpretation: lowered.memory.reinterpretation,
        };
        Ok(ScopedProgram { memory, loops, functions })
    }
}

impl Lowerer<'_> {
    /// Returns the type of the IR variable that can hold a value of `ty`.
    pub(in crate::c::lower) fn get_scalar_type(&self, ty: &Type) -> Option<IntType> {
        if matches!(ty.kind, Kind::Pointer(_)) {
            self.flags.models_memory().then_some(IntType::POINTER)
        } else {
            ty.as_int()
        }
    }

    pub(in crate::c::lower) fn is_library_token(&self, token: u32) -> bool {
        self.flags.memory_mode.is_some_and(|mode| token >= mode.first_library_token)
    }

    fn get_property(&self) -> Option<Property> {
        self.flags.memory_mode.map(|mode| mode.property)
    }

    /// True if memory is modelled and no other file can call the program's functions.
    pub(in crate::c::lower) fn is_whole_memory_program(&self) -> bool {
        self.get_property().is_some_and(|property| self.output.program.is_whole(property))
    }

    fn emit_memory_op(&mut self, op: MemoryOp, span: Span) {
        self.graph.emit_op(Op::Memory(Rc::new(op)), span);
    }

    pub(in crate::c::lower) fn record_order_dependency(&mut self, function: FunctionId, span: Span) {
        self.output.memory.order_dependencies.push(OrderDependency { function, span });
    }

    /// Completes the static objects, and reports code that runs without a call from the entry function.
    pub(in crate::c::lower) fn finish_memory_program(&mut self) -> Option<UnsupportedConstruct> {
        self.assign_object_sizes();
        let has_handler = |name: &&Rc<str>| self.has_attribute(name, "interrupt");
        let reason = match self.flags {
            ProgramFlags { has_threads: true, .. } => "memory that threads share",
            ProgramFlags { memory_mode: Some(MemoryMode { allows_other_entries: true, .. }), .. } => return None,
            ProgramFlags { has_constructors: true, .. } => "code that runs before the entry function",
            ProgramFlags { has_exit_handlers: true, .. } => "code that runs at exit",
            _ if !self.is_whole_memory_program() && !self.flags.weak.is_empty() => {
                "a weak symbol that another file may define"
            }
            _ if self.output.memory.max_alignment > MAX_ALIGNMENT => "an alignment above 4096 bytes",
            _ => self.callables.keys().find(has_handler).map(|_| "an interrupt handler")?,
        };
        let entry_span = self.output.program.entry.map(|entry| self.output.program.functions[entry].span);
        let startup_span = self.extensions.startup.as_ref().map(|construct| construct.span);
        Some((reason.into(), startup_span.or(entry_span).unwrap_or_default()))
    }
}
