//! Assumes a check that no checkable invariant proves: the last loop before it excludes the states in which it fails.
//!
//! The condition keeps the syntax of the check, so that a SAT solver recognizes it. A value from another function is
//! computed from a snapshot of the variables at an earlier loop.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::ElementModel;
use super::accesses::{Access, join_tokens};
use super::ghosts::Ghosts;
use super::tables::Tables;
use crate::c::is_write_operator;
use crate::c::print::{Code, print_expression};
use crate::ir::contract::{Location, Lvalue, LvalueKind, Scope};
use crate::ir::{BinaryOp, Expr, IntType, LoopForest, Node, Op, Span, VarId};
use crate::rewrite::contract_abstraction::frame::is_printable;
use crate::rewrite::passes::abstraction::failure_paths::{FailurePathCondition, Load, collect_path_conditions};
use crate::rewrite::path_end::PathEnd;

const MAX_OPERAND_COUNT: usize = 50;

/// The code of one call of a loop.
#[derive(Default)]
pub struct Exclusions {
    pub snapshots: Vec<String>,
    pub statements: Vec<String>,
    /// The conditions that `statements` assume.
    pub assumptions: Vec<String>,
}

/// The value of each variable, over placeholders for the lvalues at earlier heads.
type Values = BTreeMap<VarId, Expr>;

struct ExclusionWriter<'a, 'unit> {
    input: &'a ElementModel,
    tables: &'a Tables,
    /// The instance and the lvalue of each placeholder, whose id is its index.
    placeholders: Vec<(usize, usize)>,
    /// For each instance, the values that its loop does not change.
    values: BTreeMap<usize, Values>,
    /// The ghost of each placeholder that is printed.
    snapshots: RefCell<BTreeMap<usize, String>>,
    ghosts: RefCell<&'a mut Ghosts<'unit>>,
}

/// `base + offset + index.0 * index.1`, in bytes.
struct Address<'a> {
    base: Option<&'a Expr>,
    offset: i128,
    index: Option<(&'a Expr, i128)>,
}

fn evaluate_constant(expr: &Expr) -> Option<i128> {
    let mut is_constant = true;
    expr.visit_variables(&mut |_| is_constant = false);
    is_constant.then(|| expr.compute_value(false, &|_| 0).ok())?
}

impl<'a> Address<'a> {
    fn from_expr(expr: &'a Expr) -> Option<Self> {
        let Expr::Binary(BinaryOp::Add, _, pointer, byte_count) = expr else {
            let constant = evaluate_constant(expr);
            return Some(Self { base: constant.is_none().then_some(expr), offset: constant.unwrap_or(0), index: None });
        };
        let start = Self::from_expr(pointer)?;
        if let Some(constant) = evaluate_constant(byte_count) {
            return Some(Self { offset: start.offset + constant, ..start });
        }
        let (index, size) = match &**byte_count {
            Expr::Binary(BinaryOp::Multiply, _, index, size) => (&**index, evaluate_constant(size)?),
            index => (index, 1),
        };
        let index = if let Expr::Convert(_, index) = index { index } else { index };
        start.index.is_none().then_some(Self { index: Some((index, size)), ..start })
    }
}

/// Returns one entry for each instance of `input`, or `None` if an assumed check has no condition at its last loop.
pub fn plan_exclusions(
    input: &ElementModel,
    assumed_nodes: &BTreeSet<Node>,
    tables: &Tables,
    path_end: PathEnd,
    ghosts: &mut Ghosts,
) -> Option<Vec<Exclusions>> {
    let model = &input.model;
    let mut exclusions = model.instances.iter().map(|_| Exclusions::default()).collect_vec();
    if assumed_nodes.is_empty() {
        return Some(exclusions);
    }
    let heads: BTreeSet<Node> = model.instances.iter().map(|instance| instance.source_head).collect();
    let unproved = assumed_nodes.iter().map(|node| model.source_nodes[*node]).collect();
    let paths = collect_path_conditions(&input.scoped.memory.program, &model.source_graph, &heads, &unproved)?;
    let (placeholders, values, snapshots) = Default::default();
    let mut writer = ExclusionWriter { input, tables, placeholders, values, snapshots, ghosts: RefCell::new(ghosts) };
    writer.propagate_values();
    for (index, instance) in model.instances.iter().enumerate() {
        for path in paths.get(&instance.source_head).into_iter().flatten() {
            let condition = writer.format_path(index, path)?;
            exclusions[index].statements.push(path_end.format_exclusion(&condition));
            exclusions[index].assumptions.push(format!("!({condition})"));
        }
    }
    for (placeholder, name) in writer.snapshots.take() {
        let (index, lvalue) = writer.placeholders[placeholder];
        exclusions[index].snapshots.push(format!("{name} = {};", writer.get_scope(index).lvalues[lvalue].text));
    }
    Some(exclusions)
}

impl<'a> ExclusionWriter<'a, '_> {
    fn get_scope(&self, instance: usize) -> &'a Scope {
        &self.input.scoped.loops[self.input.model.instances[instance].scope]
    }

    fn iter_lvalues(&self, instance: usize) -> impl Iterator<Item = (usize, &'a Lvalue)> + use<'a> {
        let (unit, scope) = (self.ghosts.borrow().unit, self.get_scope(instance));
        let indices = (0..scope.lvalues.len()).filter(|index| is_printable(unit, scope, *index)).collect_vec();
        indices.into_iter().map(move |index| (index, &scope.lvalues[index]))
    }

    /// Executes the graph without its back edges, as the output does.
    fn propagate_values(&mut self) {
        let (model, graph) = (&self.input.model, &self.input.model.source_graph);
        let (order, mut states) = (LoopForest::new(graph), BTreeMap::from([(graph.entry, Values::new())]));
        for (position, node) in order.nodes.iter().enumerate() {
            let Some(mut values) = states.remove(node) else { continue };
            if let Some(index) = model.instances.iter().position(|instance| instance.source_head == *node) {
                let end = order.get_loop_at(position).map_or(position, |component| component.end);
                let edges = order.nodes[position..end].iter().flat_map(|node| &graph.edges[*node]);
                edges.flat_map(|edge| edge.op.get_written_variables()).for_each(|variable| _ = values.remove(variable));
                self.values.insert(index, values.clone());
                for (lvalue, own) in self.iter_lvalues(index) {
                    let (Location::Variable(variable), LvalueKind::Integer(ty)) = (&own.location, own.kind) else {
                        continue;
                    };
                    values.insert(*variable, Expr::Variable(VarId::from_u32(self.placeholders.len() as u32), ty));
                    self.placeholders.push((index, lvalue));
                }
            }
            for edge in graph.get_continuing_edges(*node).filter(|edge| !order.is_back_edge(*node, edge.target)) {
                let after = apply_operation(&values, &edge.op);
                let merged = states.entry(edge.target).or_insert_with(|| after.clone());
                merged.retain(|variable, value| after.get(variable) == Some(value));
            }
        }
    }

    fn format_path(&self, instance: usize, path: &FailurePathCondition) -> Option<String> {
        let mut loads = BTreeMap::new();
        let get_name = |variable: VarId, loads: &BTreeMap<VarId, Code>| {
            loads.get(&variable).cloned().or_else(|| self.print_variable(instance, variable))
        };
        for Load { placeholder, ty, address, span } in &path.loads {
            // The conditions need not mention each load.
            let code = self.print_load(instance, address, &|variable| get_name(variable, &loads));
            let code = code.or_else(|| Some(Code::from_name(&self.copy_lvalue((*span)?)?, *ty)));
            loads.extend(code.map(|code| (*placeholder, code)));
        }
        path.format_condition(&|variable| get_name(variable, &loads))
    }

    /// Returns the text of the lvalue at `span`, if that is a name with subscripts and members.
    fn copy_lvalue(&self, span: Span) -> Option<String> {
        let unit = self.ghosts.borrow().unit;
        let is_plain =
            |token: u32| !is_write_operator(unit.get_spelling(token)) && !unit.is_macro(unit.get_spelling(token));
        (Access::parse(&|token| unit.get_spelling(token), span.first).span == span
            && (span.first..=span.last).all(is_plain))
        .then_some(())?;
        let replacement = self.tables.values().find_map(|table| table.format_access(unit, span.first));
        Some(replacement.unwrap_or_else(|| join_tokens(unit, span.first..span.last + 1)))
    }

    fn print_variable(&self, instance: usize, variable: VarId) -> Option<Code> {
        let is_own =
            |(_, lvalue): &(usize, &Lvalue)| matches!(lvalue.location, Location::Variable(own) if own == variable);
        if let Some((_, Lvalue { text, kind: LvalueKind::Integer(ty), .. })) = self.iter_lvalues(instance).find(is_own)
        {
            return Some(Code::from_name(text, *ty));
        }
        print_expression(self.values.get(&instance)?.get(&variable)?, &|placeholder| self.print_snapshot(placeholder))
    }

    fn print_snapshot(&self, placeholder: VarId) -> Option<Code> {
        let (instance, lvalue) = self.placeholders[placeholder.as_u32() as usize];
        let Lvalue { text, kind: LvalueKind::Integer(ty), .. } = &self.get_scope(instance).lvalues[lvalue] else {
            return None;
        };
        let define_snapshot = || {
            let mut ghosts = self.ghosts.borrow_mut();
            let name = ghosts.reserve_name(text, "snapshot");
            ghosts.define_variable(*ty, &name, &format!("unloop: `{text}` after an earlier loop"));
            name
        };
        let mut snapshots = self.snapshots.borrow_mut();
        Some(Code::from_name(snapshots.entry(placeholder.as_u32() as usize).or_insert_with(define_snapshot), *ty))
    }

    /// Prints the integer lvalue or the element at `address`.
    fn print_load(&self, instance: usize, address: &Expr, get_name: &dyn Fn(VarId) -> Option<Code>) -> Option<Code> {
        let (address, lvalues) = (Address::from_expr(address)?, &self.get_scope(instance).lvalues);
        let read_pointer = |lvalue: &Lvalue| match lvalue.location {
            Location::Variable(id) => Some((Expr::Variable(id, IntType::POINTER), 0)),
            Location::Object(..) | Location::Pointee(..) => None,
        };
        let find_distance = |lvalue: &Lvalue| {
            let (start, offset) = match (lvalue.kind, &lvalue.location) {
                (LvalueKind::Pointer { .. }, _) | (_, Location::Variable(_)) => read_pointer(lvalue)?,
                (_, Location::Object(start, offset)) => (start.clone(), *offset),
                (_, Location::Pointee(pointer, offset)) => (read_pointer(&lvalues[*pointer])?.0, *offset),
            };
            let start =
                Address::from_expr(&start).filter(|start| start.base == address.base && start.index.is_none())?;
            Some(address.offset - start.offset - i128::from(offset))
        };
        let print_scalar = |(_, lvalue): (usize, &Lvalue)| {
            let LvalueKind::Integer(ty) = lvalue.kind else { return None };
            (address.index.is_none() && find_distance(lvalue)? == 0).then(|| Code::from_name(&lvalue.text, ty))
        };
        let print_element = |(index, lvalue): (usize, &Lvalue)| {
            let names = &self.input.vocabularies[&self.input.model.instances[instance].head].arrays;
            let array = names
                .iter()
                .filter(|name| name.lvalue == index && lvalue.has_integer_elements)
                .exactly_one()
                .ok()?
                .array;
            let (ty, distance) = (self.input.model.program.get_variable(array).ty, find_distance(lvalue)?);
            let size = i128::from(ty.bits / 8);
            let subscript = match address.index {
                Some((index, stride)) if stride == size && distance == 0 => print_expression(index, get_name)?.text,
                None if distance.checked_rem(size)? == 0 && u32::try_from(distance).is_ok() => {
                    (distance / size).to_string()
                }
                _ => return None,
            };
            let table = self.tables.get(&array);
            let text =
                table.map_or_else(|| format!("{}[{subscript}]", lvalue.text), |table| table.format_element(&subscript));
            Some(Code::from_name(&text, ty))
        };
        self.iter_lvalues(instance)
            .find_map(print_scalar)
            .or_else(|| self.iter_lvalues(instance).find_map(print_element))
    }
}

fn apply_operation(values: &Values, op: &Op) -> Values {
    let mut after = values.clone();
    op.get_written_variables().iter().for_each(|variable| _ = after.remove(variable));
    if let Op::Assign(target, value) = op {
        let (mut is_known, mut operand_count) = (true, 0);
        value.visit_variables(&mut |variable| is_known &= values.contains_key(&variable));
        let value = value.substitute_variables(&|variable| values.get(&variable).cloned());
        value.visit_variables(&mut |_| operand_count += 1);
        after.extend((is_known && operand_count <= MAX_OPERAND_COUNT).then_some((*target, value)));
    }
    after
}
