//! Lists the lvalues that a contract can name at a loop or at the start of a function.

use std::collections::VecDeque;

use itertools::Itertools;

use super::Lowerer;
use crate::c::lower::Lowered;
use crate::c::lower::graph::ENTRY;
use crate::c::lower::names::Entity;
use crate::c::lower::types::{Kind, Type};
use crate::c::outline::StatementKind;
use crate::ir::contract::{Location, Lvalue, LvalueKind, Scope};
use crate::ir::{Node, Span};

/// Lvalues are listed breadth-first, up to this many and with at most `MAX_DEREFERENCE_COUNT` dereferences each.
const MAX_LVALUE_COUNT: usize = 600;
const MAX_DEREFERENCE_COUNT: usize = 2;
/// More globals that a function does not mention would displace the fields behind its pointers.
const MAX_UNMENTIONED_GLOBAL_COUNT: usize = 100;

struct PendingLvalue {
    text: String,
    /// The text that precedes the name of a member: `s.` or `p->`.
    member_prefix: String,
    ty: Type,
    location: Location,
    dereference_count: usize,
}

impl PendingLvalue {
    fn from_name(text: String, ty: Type, location: Location, dereference_count: usize) -> Self {
        Self { member_prefix: format!("{text}."), text, ty, location, dereference_count }
    }
}

impl Lowerer<'_> {
    /// Records what is in scope at `node` of the current function, if that was requested.
    pub(in crate::c::lower) fn record_scope(&mut self, node: Node) {
        let Some((mode, function)) = self.flags.memory_mode.zip(self.function) else { return };
        if !mode.records_scopes || self.is_library_token(self.item.span.first) {
            return;
        }
        if mode.allows_other_entries && node == ENTRY {
            return;
        }
        let locals = self.names.scope.iter_bindings().map(|binding| binding.name.to_string()).collect_vec();
        // In a linked program, the function's own file may lack the declarations of other globals.
        let is_declared =
            |name: &str| self.output.first_declared.get(name).is_some_and(|token| *token < self.item.span.first);
        let is_object = |name: &&str| {
            is_declared(name)
                && matches!(self.names.lookup_name(name), Some(Entity::Variable(..) | Entity::Object { .. }))
        };
        let mut other_globals =
            self.names.iter_global_names().filter(|_| !mode.is_linked).filter(is_object).collect_vec();
        if mode.allows_other_entries && other_globals.len() > MAX_UNMENTIONED_GLOBAL_COUNT {
            other_globals.clear();
        }
        other_globals.sort_unstable();
        let globals =
            self.syntax.iter_spellings(self.item.span).filter(is_object).chain(other_globals).map(str::to_owned);
        let resolve_name = |name: String| match self.names.lookup_name(&name)? {
            Entity::Variable(id, ty) => Some(PendingLvalue::from_name(name, ty.clone(), Location::Variable(*id), 0)),
            Entity::Object { address, ty, .. } => {
                Some(PendingLvalue::from_name(name, ty.clone(), Location::Object(address.clone(), 0), 0))
            }
            _ => None,
        };
        let has_error_number = mode.over_approximates && is_declared("__errno_location");
        let error_number = resolve_name("__unloop_error_number".into()).filter(|_| has_error_number);
        let error_number = error_number.map(|own| PendingLvalue { text: "*__errno_location()".into(), ..own });
        let named = locals.into_iter().rev().chain(globals).unique().filter_map(resolve_name);
        let lvalues = self.expand_lvalues(named.chain(error_number).collect());
        self.output.memory.scopes.push(Scope { function, span: self.item.span, node, lvalues });
    }

    fn expand_lvalues(&self, mut pending: VecDeque<PendingLvalue>) -> Vec<Lvalue> {
        let mut lvalues = Vec::new();
        let get_size =
            |ty: &Type| self.compute_layout(ty).filter(|_| !matches!(ty.kind, Kind::Void)).map(|layout| layout.size);
        while let Some(PendingLvalue { text, member_prefix, ty, location, dereference_count }) = pending.pop_front()
            && lvalues.len() < MAX_LVALUE_COUNT
        {
            let kind = match &ty.kind {
                Kind::Int(int_type, _) => LvalueKind::Integer(*int_type),
                Kind::Pointer(target) => LvalueKind::Pointer { element_size: get_size(target) },
                Kind::Array(element, _) => LvalueKind::Array { element_size: get_size(element) },
                Kind::Record(_) | Kind::Float(_) | Kind::Unknown => LvalueKind::Other,
                Kind::Void | Kind::Function(_) => continue,
            };
            if let Kind::Pointer(target) = &ty.kind
                && dereference_count < MAX_DEREFERENCE_COUNT
                && get_size(target).is_some()
                && !matches!(target.kind, Kind::Array(..))
            {
                pending.push_back(PendingLvalue {
                    text: format!("*{text}"),
                    member_prefix: if text.starts_with('*') { format!("({text})->") } else { format!("{text}->") },
                    ty: Type::clone(target),
                    location: Location::Pointee(lvalues.len(), 0),
                    dereference_count: dereference_count + 1,
                });
            }
            // An array of one integer is a scalar that decays to its address.
            if let Kind::Array(element, _) = &ty.kind
                && matches!(element.kind, Kind::Int(..))
                && get_size(element) == get_size(&ty)
                && !text.is_empty()
            {
                let element = Type { is_const: element.is_const || ty.is_const, ..Type::clone(element) };
                pending.push_back(PendingLvalue::from_name(
                    format!("{text}[0]"),
                    element,
                    location.clone(),
                    dereference_count,
                ));
            }
            let members = self.get_record_layout(&ty).into_iter().flat_map(|layout| &layout.members);
            for member in members.filter(|member| member.bit_field.is_none()) {
                let location = match &location {
                    Location::Object(address, offset) => Location::Object(address.clone(), offset + member.offset),
                    Location::Pointee(pointer, offset) => Location::Pointee(*pointer, offset + member.offset),
                    Location::Variable(_) => continue,
                };
                let name = member.name.as_ref().map_or(String::new(), |name| format!("{member_prefix}{name}"));
                let member_type = Type { is_const: member.ty.is_const || ty.is_const, ..member.ty.clone() };
                let mut lvalue = PendingLvalue::from_name(name, member_type, location, dereference_count);
                if member.name.is_none() {
                    lvalue.member_prefix.clone_from(&member_prefix);
                }
                pending.push_back(lvalue);
            }
            if !text.is_empty() {
                let has_integer_elements = matches!(&ty.kind, Kind::Pointer(element) | Kind::Array(element, _) if matches!(element.kind, Kind::Int(..)));
                lvalues.push(Lvalue {
                    text: text.into(),
                    kind,
                    size: get_size(&ty),
                    location,
                    has_integer_elements,
                    is_const: ty.is_const,
                });
            }
        }
        lvalues
    }
}

/// Returns the span of the loop statement of `scope`, or `None` if `scope` is not that of an outlined loop.
pub fn find_loop_span(lowered: &Lowered, scope: &Scope) -> Option<Span> {
    let body = lowered.bodies.get(scope.function)?.as_ref()?;
    let mut enclosing = std::iter::successors(Some(body), |statement| {
        statement.get_children().into_iter().find(|child| child.nodes.contains(&scope.node))
    });
    let statement =
        enclosing.find(|statement| matches!(&statement.kind, StatementKind::Loop(inner) if inner.head == scope.node));
    Some(statement?.span)
}
