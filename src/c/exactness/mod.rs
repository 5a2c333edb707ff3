//! The allowlist of constructs that CBMC models exactly, applied to the code reachable from the entry function.
//!
//! Any other construct is an [`Approximation`]. A construct that is exact only for some values gets a runtime guard in
//! CBMC's input. That input is the preprocessed token stream, so CBMC and the allowlist analyze the same tokens.

mod addresses;
mod annotations;
mod assembly;
mod calls;
mod conversions;
mod declarations;
mod enumerations;
mod expressions;
mod functions;
mod instrument;
mod leaks;
mod library;
mod order;
mod pointers;
mod slicing;
mod statements;
mod stores;
mod targets;
mod text;
mod types;

use std::ops::Range;

use lang_c::ast::ExternalDeclaration;
use lang_c::span::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use self::expressions::Usage;
use self::instrument::Edits;
pub use self::instrument::{
    GUARD_PREFIX, INPUT_MARKER, LEAK_CHECK, STOP_PREFIX, VOLATILE_INPUT, VOLATILE_MARKER, get_cbmc_name,
};
use self::order::Effect;
pub use self::order::ORDER_DEPENDENCY;
pub use self::text::{CbmcText, GuardMode};
use self::types::{Kind, Record, Signature, Type};
use super::parse::syntax::{Syntax, Tree};
use super::target::Target;
use super::{Settings, SourceLocation, TranslationUnit};
use crate::ir::{Property, Span};

/// Which of CBMC's results an approximation invalidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    /// CBMC may miss a failure.
    Proof,
    /// CBMC may explore an infeasible execution.
    Counterexample,
    /// CBMC's arithmetic checks on this line may fail spuriously.
    ArithmeticAlarm,
    /// CBMC may raise a false alarm unless the lengths of this array are constants; see [`GuardMode::FixLengths`].
    ArrayAlarm,
    Both,
}

#[derive(Clone, Debug)]
pub struct Approximation {
    pub location: SourceLocation,
    /// A noun phrase for the construct.
    pub cause: String,
    pub impact: Impact,
}

/// CBMC's input text, and the constructs in it that CBMC does not model exactly.
pub struct CbmcProgram {
    pub approximations: Vec<Approximation>,
    /// The location and the callee of each call of an input function.
    pub input_calls: Vec<(SourceLocation, String)>,
    /// Under a memory property, whether the program allocates a heap object on a line that the kernel has not proved.
    /// The leak of an object is a failure of that line.
    pub may_leak: bool,
    pub text: CbmcText,
    pub target: Target,
}

/// A program whose loops are abstracted. Only a proof of it is a verdict, so CBMC's input may add further executions.
#[derive(Clone, Copy)]
pub struct Abstraction<'a> {
    /// Whether the kernel has proved that no execution fails first on the line of a location.
    pub is_line_proved: &'a dyn Fn(&SourceLocation) -> bool,
    /// Whether a string literal is the description of an assertion of the abstraction, which every property checks.
    pub is_generated_description: &'a dyn Fn(&str) -> bool,
}

impl TranslationUnit {
    /// Applies the allowlist for `property`. Locations in the main file are named `main_file_name` in the text.
    pub fn prepare_for_cbmc(
        &self,
        property: Property,
        main_file_name: &str,
        abstraction: Option<Abstraction>,
    ) -> CbmcProgram {
        let all_items = (0..self.parsed_unit.syntax.items.len()).collect();
        let whole = Analyzer::new(self, property, abstraction, all_items).visit_slice();
        let mut analyzer = Analyzer::new(self, property, abstraction, whole.compute_slice());
        analyzer.guards_stores = whole.may_store_to_constant(&whole.find_reachable_items());
        let mut analyzer = analyzer.visit_slice();
        let reachable = analyzer.find_reachable_items();
        analyzer.check_annotations(&reachable);
        analyzer.check_evaluation_order(&reachable);
        analyzer.check_recursive_constants();
        analyzer.check_unprototyped_calls();
        analyzer.check_external_objects();
        analyzer.guard_function_ends();
        analyzer.guard_nonnull_parameters();
        analyzer.guard_object_sizes();
        let target_finding = analyzer.check_target();
        let findings =
            target_finding.iter().chain(reachable.iter().flat_map(|&index| &analyzer.summaries[index].findings));
        let approximations = findings.chain(&analyzer.global_findings).map(|(span, impact, cause)| Approximation {
            location: self.get_location(*span),
            cause: cause.clone(),
            impact: *impact,
        });
        let mut approximations: Vec<_> = approximations.collect();
        approximations.sort_by_key(|approximation| !approximation.location.in_main_file);
        CbmcProgram {
            approximations,
            input_calls: analyzer
                .input_calls
                .iter()
                .map(|(span, name)| (self.get_location(*span), name.clone()))
                .collect(),
            may_leak: analyzer.edits.allocates,
            text: analyzer.print_text(main_file_name),
            target: analyzer.syntax.target,
        }
    }
}

impl Settings {
    /// CBMC makes an oversized allocation fail, which is exact for 64-bit pointers if allocations may fail.
    fn guards_allocation_size(&self, pointer_size: u8) -> bool {
        pointer_size < 8 || self.malloc_may_fail == Some(false)
    }

    /// Returns the largest size that an object can have in a proof of CBMC with `object_bits`.
    pub fn compute_max_object_size(&self, pointer_size: u8, object_bits: u32) -> u64 {
        (1 << (8 * u32::from(pointer_size) - object_bits - 1)) - u64::from(self.guards_allocation_size(pointer_size))
    }

    /// The functions whose call is a failure under `property`.
    pub fn list_error_functions(&self, property: Property) -> Vec<&str> {
        match self.error_function.as_deref() {
            _ if property == Property::NoOverflow || property.is_about_memory() => Vec::new(),
            Some(name) => vec![name],
            None => vec!["reach_error", "__VERIFIER_error"],
        }
    }
}

type Finding = (Span, Impact, String);
type ObjectId = usize;

#[derive(Clone)]
enum Binding {
    /// A typedef name, or a tag under the key `tag NAME`.
    Type(Type),
    Enumerator(i128),
    Object(ObjectId),
    Function(Type),
}

struct Object {
    name: String,
    ty: Type,
    declaration: Span,
    is_static: bool,
    has_linkage: bool,
    is_defined: bool,
    is_address_taken: bool,
    /// Whether the object is a parameter of the entry function.
    is_entry_parameter: bool,
    /// The index of the `;` token that ends the object's declaration, if that is a block item.
    terminator: Option<u32>,
    /// The length expressions of a variable-length array.
    lengths: Vec<Span>,
    /// Whether the object is an automatic variable without an initializer.
    is_uninitialized: bool,
}

/// The parameters of a defined function.
struct Parameters {
    objects: Range<ObjectId>,
    /// The body of the function.
    body: Span,
}

/// The references, findings and effects of one external declaration.
#[derive(Default)]
struct Summary {
    references: FxHashSet<String>,
    findings: Vec<Finding>,
    /// The effects in traversal order.
    effects: Vec<Effect>,
    /// Expressions with unordered operands; each operand is a range of `effects`.
    unordered_operands: Vec<(Span, Vec<Range<usize>>)>,
    /// The first use of each object with linkage.
    external_uses: FxHashMap<ObjectId, Span>,
    /// Calls without a prototype in scope, with the types of the result and the arguments.
    unprototyped_calls: Vec<(Span, String, Signature)>,
    exposes_constant: bool,
    removes_const: bool,
    /// An expression that takes the address of a constant automatic object.
    local_constant: Option<Span>,
}

struct Analyzer<'a> {
    unit: &'a TranslationUnit,
    abstraction: Option<Abstraction<'a>>,
    /// The sorted indices of the items to visit and to print.
    slice: Vec<usize>,
    /// Whether a store through a pointer needs a guard against modifying a constant.
    guards_stores: bool,
    syntax: &'a Syntax,
    settings: &'a Settings,
    property: Property,
    item_index: usize,
    summaries: Vec<Summary>,
    /// Findings that do not depend on reachability.
    global_findings: Vec<Finding>,
    scopes: Vec<FxHashMap<String, Binding>>,
    /// The items that declare each file-scope name.
    declaring_items: FxHashMap<String, Vec<usize>>,
    /// The item that defines each function.
    definitions: FxHashMap<String, usize>,
    definition_types: FxHashMap<String, Type>,
    parameters: FxHashMap<String, Parameters>,
    objects: Vec<Object>,
    linked_objects: FxHashMap<String, ObjectId>,
    records: Vec<Record>,
    address_taken_functions: FxHashSet<String>,
    /// The functions of which some call uses the result.
    used_results: FxHashSet<String>,
    input_calls: Vec<(Span, String)>,
    return_type: Type,
    /// Whether the current expression is constant or unevaluated, so that it cannot take a runtime guard.
    is_constant_context: bool,
    /// Whether the current expression is an argument of an allocation function.
    is_allocation_size: bool,
    /// The variable length expressions of the current declarator.
    variable_lengths: Vec<Span>,
    /// The usage of each expression that has a restricted one, by its first and last token.
    usages: FxHashMap<(u32, u32), Usage>,
    edits: Edits,
}

impl<'a> Analyzer<'a> {
    fn new(
        unit: &'a TranslationUnit,
        property: Property,
        abstraction: Option<Abstraction<'a>>,
        slice: Vec<usize>,
    ) -> Self {
        let (syntax, settings) = (&unit.parsed_unit.syntax, &unit.settings);
        let definitions = syntax.items.iter().enumerate().filter_map(|(index, item)| match item.get_tree() {
            Tree::Parsed(ExternalDeclaration::FunctionDefinition(function)) => {
                Some((declarations::get_declared_name(&function.node.declarator.node)?, index))
            }
            Tree::Unparsed { name, .. } => Some((name.as_deref()?.to_owned(), index)),
            Tree::Parsed(_) => None,
        });
        let builtin_types = [("__int128_t", true), ("__uint128_t", false)]
            .map(|(name, is_signed)| (name.to_owned(), Binding::Type(Type::make_integer(16, is_signed))));
        Self {
            unit,
            abstraction,
            slice,
            guards_stores: false,
            parameters: FxHashMap::default(),
            syntax,
            settings,
            property,
            item_index: 0,
            summaries: syntax.items.iter().map(|_| Summary::default()).collect(),
            global_findings: Vec::new(),
            scopes: vec![builtin_types.into_iter().collect()],
            declaring_items: FxHashMap::default(),
            definitions: definitions.collect(),
            definition_types: FxHashMap::default(),
            objects: Vec::new(),
            linked_objects: FxHashMap::default(),
            records: Vec::new(),
            address_taken_functions: FxHashSet::default(),
            used_results: FxHashSet::default(),
            input_calls: Vec::new(),
            return_type: Kind::Void.into(),
            is_constant_context: true,
            is_allocation_size: false,
            variable_lengths: Vec::new(),
            usages: FxHashMap::default(),
            edits: Edits::default(),
        }
    }

    fn visit_slice(mut self) -> Self {
        self.slice.clone().into_iter().for_each(|index| self.visit_item(index));
        self
    }

    fn visit_item(&mut self, index: usize) {
        self.item_index = index;
        let syntax = self.syntax;
        let item = &syntax.items[index];
        match item.get_tree() {
            Tree::Parsed(ExternalDeclaration::Declaration(declaration)) => self.visit_declaration(declaration, false),
            Tree::Parsed(ExternalDeclaration::FunctionDefinition(function)) => self.visit_function(function),
            Tree::Parsed(ExternalDeclaration::StaticAssert(_)) => {}
            Tree::Unparsed { name, reason, .. } => {
                self.report_approximation(item.span, Impact::Both, reason.to_string());
                let words = (item.span.first..=item.span.last).filter(|&token| syntax.is_word(token));
                let names: Vec<&str> = match name {
                    Some(name) => vec![name],
                    None => words.map(|token| syntax.get_spelling(token)).collect(),
                };
                for name in names {
                    if !matches!(self.scopes[0].get(name), Some(Binding::Type(_))) {
                        self.declaring_items.entry(name.to_owned()).or_default().push(index);
                    }
                }
            }
        }
    }

    fn get_entry_name(&self) -> &'a str {
        self.settings.entry.as_deref().unwrap_or("main")
    }

    fn is_error_function(&self, name: &str) -> bool {
        self.settings.list_error_functions(self.property).contains(&name)
    }

    /// Whether a proof must exclude the undefined behaviour that CBMC does not check, which includes invalid accesses.
    /// Otherwise the program is assumed to have none.
    fn is_undefined_behavior_checked(&self) -> bool {
        matches!(self.property, Property::All | Property::ValidMemsafety)
    }

    /// Whether the expression at `span` needs guards for undefined behaviour, since the kernel has not excluded it.
    fn needs_failure_guard(&self, span: Span) -> bool {
        self.is_undefined_behavior_checked() && !self.is_constant_context && !self.is_line_proved(span)
    }

    fn is_line_proved(&self, span: Span) -> bool {
        self.abstraction.is_some_and(|abstraction| (abstraction.is_line_proved)(&self.unit.get_location(span)))
    }

    /// Returns the sorted indices of the items that the entry function references, directly or transitively.
    fn find_reachable_items(&self) -> Vec<usize> {
        let mut reachable = std::collections::BTreeSet::new();
        let mut pending = vec![self.get_entry_name()];
        while let Some(name) = pending.pop() {
            for &index in self.declaring_items.get(name).into_iter().flatten() {
                if reachable.insert(index) {
                    let references = self.summaries[index].references.iter().map(String::as_str);
                    pending.extend(references.filter(|name| !self.is_error_function(name)));
                }
            }
        }
        reachable.into_iter().collect()
    }

    /// Reports uses of objects that the file does not define, to which CBMC assigns arbitrary values.
    fn check_external_objects(&mut self) {
        for summary in &mut self.summaries {
            let mut uses: Vec<_> = summary.external_uses.iter().collect();
            uses.sort_by_key(|(id, _)| **id);
            for (object, span) in uses.into_iter().map(|(id, span)| (&self.objects[*id], *span)) {
                if !object.is_defined {
                    let impact = if object.ty.is_arithmetic() { Impact::Counterexample } else { Impact::Both };
                    summary.findings.push((span, impact, format!("`{}`, which has no definition", object.name)));
                }
            }
        }
    }

    fn get_summary(&mut self) -> &mut Summary {
        &mut self.summaries[self.item_index]
    }

    fn get_span<T>(&self, node: &Node<T>) -> Span {
        self.syntax.items[self.item_index].get_token_span(node.span)
    }

    fn report_approximation(&mut self, span: Span, impact: Impact, cause: impl Into<String>) {
        self.get_summary().findings.push((span, impact, cause.into()));
    }

    /// Reports a construct that is outside the allowlist for both verdicts, and returns the unknown type.
    fn reject_construct<T>(&mut self, node: &Node<T>, cause: impl Into<String>) -> Type {
        self.report_approximation(self.get_span(node), Impact::Both, cause);
        Kind::Unknown.into()
    }

    /// Reports a construct that may have undefined behaviour for which CBMC has no check.
    fn report_unchecked(&mut self, span: Span, cause: impl Into<String>) {
        if self.is_undefined_behavior_checked() {
            self.report_approximation(span, Impact::Proof, cause);
        }
    }

    fn find_binding(&self, name: &str) -> Option<(usize, &Binding)> {
        self.scopes.iter().enumerate().rev().find_map(|(depth, scope)| Some((depth, scope.get(name)?)))
    }

    /// Looks `name` up, and records a reference unless it is local.
    fn resolve_name(&mut self, name: &str) -> Option<Binding> {
        let found = self.find_binding(name).map(|(depth, binding)| (depth, binding.clone()));
        let is_local = match &found {
            None | Some((0, _) | (_, Binding::Function(_))) => false,
            Some((_, Binding::Object(id))) => !self.objects[*id].has_linkage,
            Some(_) => true,
        };
        if !is_local {
            self.get_summary().references.insert(name.to_owned());
        }
        found.map(|(_, binding)| binding)
    }

    fn bind_name(&mut self, name: &str, binding: Binding) {
        let depth = self.scopes.len() - 1;
        if depth == 0 {
            self.declaring_items.entry(name.to_owned()).or_default().push(self.item_index);
        }
        self.scopes[depth].insert(name.to_owned(), binding);
    }

    fn visit_in_scope<T>(&mut self, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(FxHashMap::default());
        let result = visit(self);
        self.scopes.pop();
        result
    }

    fn visit_in_context<T>(&mut self, is_constant: bool, visit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_constant_context, is_constant);
        let result = visit(self);
        self.is_constant_context = outer;
        result
    }
}
