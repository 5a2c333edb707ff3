//! Lowers function declarations and definitions.

use std::ops::Range;
use std::rc::Rc;

use lang_c::ast::{self, FunctionDefinition, StorageClassSpecifier};
use lang_c::span::Node;

use super::Lowerer;
use super::declarators::DeclarationInfo;
use super::extensions::{BODY_ATTRIBUTES, Unsupported};
use super::graph::{ENTRY, EXIT, Graph};
use super::names::Entity;
use super::order::Access;
use super::threads::References;
use super::types::{Kind, Signature, Type};
use crate::c::libc as library;
use crate::c::libc::FunctionClass;
use crate::c::outline::Statement;
use crate::c::parse::syntax::{Item, Tree};
use crate::ir::{Expr, Failure, Function, FunctionId, IntType, Op, Opaque, Span, Storage, VarId};

/// The merged information from all declarations of one function.
#[derive(Default)]
pub struct FunctionInfo<'a> {
    attributes: Vec<String>,
    is_static: bool,
    /// The token index of the function name in its first prototype. Only later calls convert their arguments.
    pub first_prototype: Option<u32>,
    /// The integer result type, if any, and the parameter count of the first declaration.
    signature_summary: Option<(Option<IntType>, usize)>,
    definition: Option<Definition<'a>>,
    /// The first declaration with a CBMC contract, if declared contracts are used.
    declared_contract: Option<Definition<'a>>,
    /// The index in `program.functions`, set when the function is added.
    pub id: Option<FunctionId>,
}

impl FunctionInfo<'_> {
    pub fn is_defined(&self) -> bool {
        self.id.is_some() || self.definition.is_some()
    }

    /// Makes the declaration with a contract the definition, unless the function has one.
    pub fn adopt_declared_contract(&mut self) {
        if !self.is_defined() {
            self.definition = self.declared_contract.take();
        }
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute == name)
    }
}

#[derive(Clone)]
pub struct Definition<'a> {
    item: &'a Item,
    body: Option<&'a Node<ast::Statement>>,
    pub signature: Rc<Signature>,
    /// The IR variable of each parameter of `signature`, or `None` if the parameter is in memory.
    pub parameters: Vec<Option<VarId>>,
    /// The parameter that points to the object for a struct or union result, if memory is modelled.
    pub result_address: Option<VarId>,
    /// The variables bound to pointer parameters. Empty except in a copy specialized for calls with those bindings.
    pub references: References,
}

impl<'a> Definition<'a> {
    fn new(item: &'a Item, body: Option<&'a Node<ast::Statement>>, signature: Rc<Signature>) -> Self {
        Self { item, body, signature, parameters: Vec::new(), result_address: None, references: Vec::new() }
    }

    pub fn get_reference(&self, position: usize) -> Option<VarId> {
        self.references.get(position).copied().flatten()
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn declare_function(&mut self, declared: &DeclarationInfo) {
        let Some((name, key)) = &declared.name else { return };
        if self.names.is_file_scope() {
            self.output.first_declared.entry(name.clone()).or_insert(*key);
        }
        let has_contract = self.has_declared_contract(*key);
        let callable = self.callables.entry(name.clone()).or_default();
        if let Kind::Function(signature) = &declared.ty.kind {
            if has_contract {
                let mut signature = Signature {
                    result: signature.result.clone(),
                    parameters: signature.parameters.clone(),
                    ..**signature
                };
                signature.parameters.retain(|parameter| !matches!(parameter.ty.kind, Kind::Void));
                callable.declared_contract.get_or_insert(Definition::new(self.item, None, Rc::new(signature)));
            }
            let signature_summary = (signature.result.as_int(), signature.count_parameters());
            let becomes_static = declared.has_storage_class(StorageClassSpecifier::Static) && !callable.is_static;
            if callable.signature_summary.is_some_and(|first| first != signature_summary || becomes_static) {
                self.output.calls.conflicting.insert(name.clone());
            }
            callable.signature_summary.get_or_insert(signature_summary);
            callable.first_prototype = callable.first_prototype.or(signature.is_prototype.then_some(*key));
        }
        callable.attributes.extend(declared.attributes.iter().cloned());
        callable.is_static |= declared.has_storage_class(StorageClassSpecifier::Static);
        self.flags.has_constructors |= declared.has_any_attribute(&["constructor"]);
        self.flags.has_exit_handlers |= declared.has_any_attribute(&["destructor"]);
        if declared.has_any_attribute(&["constructor", "destructor", "used", "section", "interrupt"]) {
            self.exposed.push(name.clone());
        }
        self.names.bind_name(name.clone(), Entity::Function(declared.ty.clone()));
    }

    pub(super) fn define_function(&mut self, definition: &'a FunctionDefinition) {
        let base = self.resolve_specifiers(&definition.specifiers);
        let declared = self.apply_declarator(&base, Some(&definition.declarator));
        let Some((name, _)) = &declared.name else { return self.expose_words(self.item.span) };
        let Kind::Function(signature) = &declared.ty.kind else { return self.define_unparsed_function(name.clone()) };
        self.record_weak_symbol(name, &declared);
        self.declare_function(&declared);
        let signature = self.apply_old_style_parameters(signature, &definition.declarations);
        let is_on_demand = self.syntax.is_system_token(self.item.span.first)
            && (declared.has_storage_class(StorageClassSpecifier::Static) || declared.has_any_attribute(&["inline"]));
        self.add_definition(name, Some(&definition.statement), signature, is_on_demand);
    }

    pub(super) fn define_unparsed_function(&mut self, name: Rc<str>) {
        let signature = Signature { result: Kind::Unknown.into(), parameters: Vec::new(), is_prototype: false };
        self.output.first_declared.entry(name.clone()).or_insert(self.item.span.first);
        self.add_definition(&name, None, signature, self.syntax.is_system_token(self.item.span.first));
    }

    fn apply_old_style_parameters(
        &mut self,
        signature: &Signature,
        declarations: &[Node<ast::Declaration>],
    ) -> Signature {
        let mut parameters = signature.parameters.clone();
        parameters.retain(|parameter| !matches!(parameter.ty.kind, Kind::Void));
        self.run_in_prototype_scope(|this| {
            for declaration in declarations {
                let base = this.resolve_specifiers(&declaration.node.specifiers);
                for item in &declaration.node.declarators {
                    let declared = this.declare_parameter(&base, Some(&item.node.declarator));
                    let name = declared.name.as_ref().map(|(name, _)| name);
                    let listed =
                        parameters.iter_mut().find(|listed| listed.name.as_ref().map(|(name, _)| name) == name);
                    if let Some(listed) = listed {
                        listed.ty = declared.ty;
                    }
                }
            }
        });
        Signature { result: signature.result.clone(), parameters, is_prototype: signature.is_prototype }
    }

    fn add_definition(
        &mut self,
        name: &Rc<str>,
        body: Option<&'a Node<ast::Statement>>,
        signature: Signature,
        is_on_demand: bool,
    ) {
        let callable = self.callables.entry(name.clone()).or_default();
        callable.definition = Some(Definition::new(self.item, body, Rc::new(signature)));
        callable.id = None;
        // Of a whole program with memory, only what the entry function or the C library can reach is lowered.
        let is_reachable_by_name = library::ALLOCATOR_FUNCTIONS.contains(&&**name) || self.has_attribute(name, "asm");
        if !is_on_demand && (is_reachable_by_name || !self.is_whole_memory_program()) {
            self.resolve_function_id(name);
        }
    }

    /// Returns the ID of the function `name`, adding it to the program on first use, or `None` if it has no definition.
    pub(super) fn resolve_function_id(&mut self, name: &Rc<str>) -> Option<FunctionId> {
        let callable = self.callables.get_mut(name)?;
        if callable.id.is_some() {
            return callable.id;
        }
        let (id, exported) = (self.definitions.next_key(), !callable.is_static);
        let definition = callable.definition.take()?;
        callable.id = Some(id);
        Some(self.add_function(name.clone(), definition, exported))
    }

    pub(super) fn copy_function(&mut self, original: FunctionId, references: References) -> FunctionId {
        let definition = Definition { parameters: Vec::new(), references, ..self.definitions[original].clone() };
        self.add_function(self.output.program.functions[original].name.clone(), definition, false)
    }

    fn add_function(&mut self, name: Rc<str>, mut definition: Definition<'a>, exported: bool) -> FunctionId {
        let id = self.definitions.next_key();
        let caller = self.function.replace(id);
        let argument_type = self.get_void_argument_type(&definition.signature, definition.item.span);
        for parameter in &definition.signature.parameters {
            let (named, ty) = (parameter.name.as_ref(), argument_type.as_ref().unwrap_or(&parameter.ty));
            let variable = named.and_then(|(name, key)| self.create_object_variable(name, *key, ty, Storage::Local));
            let variable = variable.or_else(|| self.create_parameter_source(&named?.0, ty));
            definition.parameters.push(variable);
        }
        let result_type = &definition.signature.result;
        let result = self.get_scalar_type(result_type).map(|ty| self.create_temporary(ty));
        definition.result_address =
            result.is_none().then(|| self.create_parameter_source("%result", result_type)).flatten();
        self.function = caller;
        self.output.program.weak_functions.extend(self.flags.weak.contains(&name).then_some(id));
        // An `asm` label allows calls through other declarations.
        let escapes = self.has_attribute(&name, "asm");
        self.output.program.functions.push(Function {
            name,
            span: definition.item.span,
            parameters: definition.parameters.iter().chain([&definition.result_address]).flatten().copied().collect(),
            result,
            edges: Default::default(),
            entry: ENTRY,
            exit: EXIT,
            exported,
            escapes,
            unsupported_reason: None,
        });
        self.definitions.push(definition);
        id
    }

    /// Marks the function `name` as callable from unknown code.
    pub(super) fn mark_function_escaping(&mut self, name: &Rc<str>) {
        self.record_library_use(name);
        self.reject_escaping_function(name);
        self.flags.error_functions_escape |= self.is_error_function(name);
        self.flags.assertions_escape |= matches!(
            library::classify_function(name),
            FunctionClass::Assert | FunctionClass::Check | FunctionClass::FailAssertion
        );
        if let Some(id) = self.resolve_function_id(name) {
            self.output.program.functions[id].escapes = true;
        }
    }

    /// Sets `has_threads` or `has_exit_handlers` if the library function `name` starts a thread or registers an exit
    /// handler.
    pub(super) fn record_library_use(&mut self, name: &str) {
        self.flags.has_threads |= library::is_thread_creation_function(name);
        self.flags.has_exit_handlers |= library::is_exit_registration_function(name);
    }

    /// Lowers the body of function `id` and returns its accesses.
    pub(super) fn lower_function_body(&mut self, id: FunctionId) -> Vec<Access> {
        let definition = self.definitions[id].clone();
        (self.item, self.function, self.graph) = (definition.item, Some(id), Graph::new());
        self.statement_span = self.item.span;
        self.begin_modelled_function();
        let is_declaration = matches!(self.item.get_tree(), Tree::Parsed(ast::ExternalDeclaration::Declaration(_)));
        let unmodelled = if is_declaration {
            self.run_in_block_scope(|this| this.lower_declared_body(id, &definition));
            None
        } else {
            self.find_unsupported_construct(id, &definition)
        };
        if let Some(construct) = &unmodelled {
            self.emit_opaque_body(id, &definition, construct);
        }
        let body = definition.body.filter(|_| unmodelled.is_none());
        let outline = body.map(|body| self.run_in_block_scope(|this| this.lower_modelled_body(&definition, body)));
        self.graph.link_nodes(&[self.graph.current], EXIT, self.item.span);
        self.insert_lifetime_operations();
        let is_replaceable = self.output.program.weak_functions.contains(&id) && !self.flags.models_memory();
        self.graph.accesses.extend(is_replaceable.then_some(Access::CallBack));
        if self.is_library_token(self.item.span.first) {
            // The loops of a library model terminate.
            self.graph.accesses.retain(|access| *access != Access::Loop);
        }
        self.output.bodies.push(outline);
        let function = &mut self.output.program.functions[id];
        function.unsupported_reason = unmodelled.map(|construct| construct.reason);
        function.edges = std::mem::take(&mut self.graph.edges);
        self.resolve_snapshots(&self.graph.accesses)
    }

    fn find_unsupported_construct(&mut self, id: FunctionId, definition: &Definition) -> Option<Unsupported> {
        let (span, name) = (self.item.span, &*self.output.program.functions[id].name);
        let describe = |reason: &str| Some(Unsupported { reason: reason.into(), span });
        if self.syntax.iter_pragmas_in(span).any(|text| text.split_whitespace().next() == Some("omp")) {
            self.flags.has_threads = true;
            return describe("an OpenMP directive");
        }
        let is_entry = name == self.settings.entry.as_deref().unwrap_or("main");
        if let Some(construct) = self.extensions.find_affecting_construct(name, span, is_entry) {
            return Some(construct.clone());
        }
        let mut attributes = self.callables.get(name).into_iter().flat_map(|callable| &callable.attributes);
        if let Some(attribute) = attributes.find(|attribute| library::is_listed(BODY_ATTRIBUTES, attribute)) {
            return describe(&format!("the attribute `{attribute}`"));
        }
        let header = span.first..definition.body.map_or(span.first, |body| self.get_span(body.span).first);
        if self.find_enclosed_tokens(header.clone(), ["[", "]"]).any(|token| self.can_start_side_effect(token)) {
            return describe("a side effect in the length of an array parameter");
        }
        if self.find_enclosed_tokens(header, ["(", ")"]).any(|token| self.syntax.get_spelling(token) == "{") {
            return describe("a type that is defined in a parameter list");
        }
        match self.item.get_tree() {
            Tree::Unparsed { reason, .. } => describe(reason),
            Tree::Parsed(_) if definition.body.is_none() => describe("a declarator that is not understood"),
            Tree::Parsed(_) => self.flags.unmodelled.get(&span.first).cloned(),
        }
    }

    pub(super) fn find_enclosed_tokens(
        &self,
        tokens: Range<u32>,
        [open, close]: [&str; 2],
    ) -> impl Iterator<Item = u32> {
        let mut depth = 0;
        tokens.filter(move |&token| {
            let spelling = self.syntax.get_spelling(token);
            depth += i32::from(spelling == open) - i32::from(spelling == close);
            depth > 0
        })
    }

    /// Whether the token is an assignment, an increment, a decrement or the name in a call.
    pub(super) fn can_start_side_effect(&self, token: u32) -> bool {
        match self.syntax.get_spelling(token) {
            "sizeof" | "==" | "!=" | "<=" | ">=" => false,
            "++" | "--" => true,
            _ if self.syntax.is_word(token) => self.syntax.get_spelling(token + 1) == "(",
            spelling => spelling.ends_with('='),
        }
    }

    pub(super) fn bind_parameters(&mut self, definition: &Definition) {
        for (position, parameter) in definition.signature.parameters.iter().enumerate() {
            let Some((name, key)) = &parameter.name else { continue };
            let ty: Type = parameter.ty.clone();
            let entity = match definition.parameters[position].or(definition.get_reference(position)) {
                Some(variable) if self.flags.models_memory() && self.object_keys.contains_key(&variable) => {
                    Entity::Variable(variable, ty)
                }
                source if self.flags.models_memory() => {
                    self.bind_parameter_object(name, &ty, source, Span { first: *key, last: *key });
                    continue;
                }
                Some(target) if ty.get_target_type().is_some() => Entity::Alias { key: *key, ty, target },
                Some(variable) => Entity::Variable(variable, ty),
                None => Entity::Memory(ty),
            };
            self.names.bind_name(name.clone(), entity);
        }
    }

    fn lower_modelled_body(&mut self, definition: &Definition, body: &Node<ast::Statement>) -> Statement {
        let is_tag_keyword = |token: &u32| matches!(self.syntax.get_spelling(*token), "struct" | "union" | "enum");
        self.tag_keywords = (self.item.span.first..self.item.span.last).filter(is_tag_keyword).collect();
        self.bind_parameters(definition);
        self.record_scope(super::graph::ENTRY);
        let outline = self.lower_statement(body);
        let closing_brace = Span { first: outline.span.last, ..outline.span };
        if !self.graph.resolve_gotos() {
            self.mark_function_unsupported("a goto without its label");
        }
        if !matches!(definition.signature.result.kind, Kind::Void) && self.is_current_node_reachable() {
            self.record_missing_result(closing_brace);
        }
        if let Some((result, ty)) = self.get_result_variable() {
            let is_main = self.function.is_some_and(|id| &*self.output.program.functions[id].name == "main");
            let op = if is_main { Op::Assign(result, Expr::Constant(0, ty)) } else { Op::Declare(result) };
            self.graph.emit_op(op, closing_brace);
        }
        self.remove_disabled_checks();
        self.demote_skipped_locals();
        outline
    }

    /// Returns the result variable of the current function and its type, if the result is a modelled scalar.
    pub(super) fn get_result_variable(&self) -> Option<(VarId, IntType)> {
        let result = self.output.program.functions[self.function?].result?;
        Some((result, self.output.program.get_variable(result).ty))
    }

    fn emit_opaque_body(&mut self, id: FunctionId, definition: &Definition, cause: &Unsupported) {
        let span = self.item.span;
        let function = &self.output.program.functions[id];
        let (reads, writes) = (function.parameters.clone(), function.result.into_iter().collect());
        let own_name = (span.first..span.last).find(|&token| self.syntax.get_spelling(token) == &*function.name);
        self.expose_words(Span { first: own_name.map_or(span.first, |token| token + 1), ..span });
        self.record_type_dependency(definition.signature.result.get_origin());
        let failures = vec![
            Failure::ErrorCall,
            Failure::ErrorLabel,
            Failure::Assertion,
            Failure::Overflow,
            Failure::DivisionByZero,
            Failure::BadShift,
            Failure::BadAccess,
        ];
        let reason = format!("a function that is not modelled because of {}", cause.reason);
        let body = Opaque { writes, failures, ..self.build_unknown_code(&reason, reads, span) };
        self.emit_opaque(body, cause.span);
    }
}
