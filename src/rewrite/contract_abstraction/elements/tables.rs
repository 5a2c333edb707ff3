//! Replaces a large array by a table of the few elements that the code between two loop heads accesses.
//!
//! CBMC encodes each element of an array of constant length, so one access at an arbitrary index takes it many seconds. An
//! access to an element that the table lacks is a failure, so the verifier checks that the table suffices.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::ElementModel;
use super::accesses::{Access, Accessor, join_tokens, list_accesses};
use super::ghosts::Ghosts;
use crate::algebra::Int;
use crate::analyze::arrays::{HeadProof, NamedProof};
use crate::analyze::regions::LoopInstance;
use crate::c::TranslationUnit;
use crate::ir::contract::Scope;
use crate::ir::{IntType, MemoryOp, Op, Span, VarId, find_reachable};
use crate::rewrite::contract_abstraction::{AssertionSyntax, GeneratedCheck, GeneratedCheckKind};
use crate::rewrite::document::{Edit, MappedText};

/// CBMC gives each element of an array up to this length a variable of its own.
const MAX_DIRECT_LENGTH: u32 = 64;

pub type Tables = BTreeMap<VarId, Table>;

pub struct Table {
    array_name: String,
    ty: IntType,
    /// The length of the array, if it is constant.
    length: Option<Int>,
    pub values: String,
    slot_function: String,
    /// The first token of each access.
    access_tokens: BTreeSet<u32>,
    /// They replace each access to the array.
    pub edits: Vec<Edit>,
}

impl Table {
    pub fn format_element(&self, index: &str) -> String {
        format!("{}[{}({index})]", self.values, self.slot_function)
    }

    /// Returns the replacement of the access that starts at `token`, if there is one.
    pub fn format_access(&self, unit: &TranslationUnit, token: u32) -> Option<String> {
        let get_spelling = |token| unit.get_spelling(token);
        let access = Access::parse(&get_spelling, *self.access_tokens.get(&token)?);
        let replacements = self.list_replacements(unit, &access);
        let ends = replacements.iter().skip(1).map(|(span, _)| span.first).chain([0]);
        Some(
            replacements
                .iter()
                .zip(ends)
                .map(|((span, text), end)| text.clone() + &join_tokens(unit, span.last + 1..end))
                .join(""),
        )
    }

    /// Edits the text of the loop of `scope` before its macros are expanded, since an assertion's condition is an argument.
    fn build_edits(&self, unit: &TranslationUnit, scope: &Scope, name: &str) -> Option<Vec<Edit>> {
        let ranges = unit.list_source_tokens(unit.get_byte_range(scope.span)?);
        let get_spelling = |token: u32| {
            ranges
                .get(token as usize)
                .and_then(|range| str::from_utf8(&unit.source.text[range.clone()]).ok())
                .unwrap_or_default()
        };
        let build_edit = |(span, text): (Span, String)| {
            let (range, mut replacement) =
                (ranges.get(span.first as usize)?.start..ranges.get(span.last as usize)?.end, MappedText::default());
            replacement.push_segment(text.as_bytes(), range.start, false);
            Some(Edit { range, replacement })
        };
        let accesses = list_accesses(&get_spelling, 1..ranges.len() as u32, name);
        accesses.iter().flat_map(|access| self.list_replacements(unit, access)).map(build_edit).collect()
    }

    /// Defines the table, and returns the variable with the index of each slot. Slot 0 has the index `ghost`, if there is
    /// one. No element has the index -1.
    pub fn define_slots(
        &self,
        slot_count: usize,
        ghost: Option<&String>,
        index_type: IntType,
        syntax: AssertionSyntax,
        ghosts: &mut Ghosts,
    ) -> Vec<String> {
        let reserve_name = |slot| ghosts.reserve_name(&self.array_name, &format!("index{slot}"));
        let variables = (usize::from(ghost.is_some())..slot_count).map(reserve_name).collect_vec();
        let indices = ghost.into_iter().chain(&variables).cloned().collect_vec();
        let [type_name, index_type] = [self.ty, index_type].map(|ty| ghosts.unit.get_int_width().get_type_name(ty));
        let tests = indices.iter().map(|index| format!("unloop_index == {index}")).collect_vec();
        let cases =
            tests.iter().take(slot_count - 1).enumerate().map(|(slot, test)| format!("{test} ? {slot} : ")).join("");
        let bounds = self.length.iter().map(|length| format!("unloop_index >= 0 && unloop_index < {length}"));
        let check = GeneratedCheck { loop_index: 0, kind: GeneratedCheckKind::Frame };
        let declarators = variables.iter().map(|index| format!("{index} = -1")).join(", ");
        ghosts.definitions.push(format!(
            "/* unloop: the elements of `{}` that are accessed before the next loop */",
            self.array_name
        ));
        ghosts.definitions.push(format!("static {type_name} {}[{slot_count}];", self.values));
        ghosts.definitions.extend(variables.first().map(|_| format!("static {index_type} {declarators};")));
        ghosts.definitions.push(format!("static int {}({index_type} unloop_index) {{", self.slot_function));
        ghosts.definitions.extend(
            bounds.chain([tests.join(" || ")]).map(|test| format!("  {}", syntax.format_statement(&test, check))),
        );
        ghosts.definitions.extend([format!("  return {cases}{};", slot_count - 1), "}".into()]);
        indices
    }

    /// Returns the texts that turn `access` into an element of the table, each with the tokens that it replaces. The
    /// subscripts are between them.
    fn list_replacements(&self, unit: &TranslationUnit, access: &Access) -> Vec<(Span, String)> {
        let (name, type_name) = (access.name, unit.get_int_width().get_type_name(self.ty));
        let (mut prefix, mut pending) = (name.to_owned(), format!("{}[{}(", self.values, self.slot_function));
        let (mut first, mut separator, mut replacements) = (access.span.first, "", Vec::new());
        let [open, close] = if access.accessors.len() == 1 { ["", ""] } else { ["(", ")"] };
        for accessor in &access.accessors {
            match *accessor {
                Accessor::Member(member) => prefix = format!("{prefix}.{member}"),
                Accessor::Subscript(brackets) => {
                    prefix += "[0]";
                    let is_last = brackets.last == access.span.last;
                    let factor = if is_last {
                        String::new()
                    } else {
                        format!("(long long)(sizeof {prefix} / sizeof({type_name})) * ")
                    };
                    replacements
                        .push((Span { first, last: brackets.first }, format!("{pending}{separator}{factor}{open}")));
                    (first, pending, separator) = (brackets.last, close.into(), " + ");
                }
            }
        }
        let offset =
            if prefix.contains('.') { format!(" + (&{prefix} - ({type_name} *){name})") } else { String::new() };
        replacements.push((Span { first, ..access.span }, format!("{pending}{offset})]")));
        replacements
    }
}

/// Returns the token that starts the lvalue of the load or store at `span`.
fn find_lvalue_token(unit: &TranslationUnit, span: Span) -> Option<u32> {
    (span.first..=span.last).find(|token| !["(", "++", "--"].contains(&unit.get_spelling(*token)))
}

/// Returns a table for each large array whose accesses are all subscripts in the abstracted loops. A table checks only
/// constant bounds, so if the verifier `checks_bounds`, the other arrays stay.
pub fn plan_tables(
    input: &ElementModel,
    proof: &NamedProof<HeadProof>,
    checks_bounds: bool,
    ghosts: &mut Ghosts,
) -> Tables {
    let lengths = proof.heads.values().flat_map(|head| head.arrays.clone()).into_group_map();
    let plan_array = |(array, lengths): (VarId, Vec<Option<Int>>)| {
        let length = lengths.into_iter().flatten().next();
        length.as_ref().map_or(!checks_bounds, |length| *length > Int::from(MAX_DIRECT_LENGTH)).then_some(())?;
        Some((array, plan_table(input, array, length, ghosts)?))
    };
    lengths.into_iter().sorted().filter_map(plan_array).collect()
}

fn plan_table(input: &ElementModel, array: VarId, length: Option<Int>, ghosts: &mut Ghosts) -> Option<Table> {
    let (unit, ty) = (ghosts.unit, input.model.program.get_variable(array).ty);
    let (names, access_tokens) = find_all_accesses(input, unit, array)?;
    let array_name = unit.get_spelling(*access_tokens.first()?).to_owned();
    let [values, slot_function] = ["elements", "slot"].map(|role| ghosts.reserve_name(&array_name, role));
    let table = Table { array_name, ty, length, values, slot_function, access_tokens, edits: Vec::new() };
    let edits =
        names.into_iter().map(|(scope, name)| table.build_edits(unit, scope, name)).collect::<Option<Vec<_>>>()?;
    // An outer loop has the edits of its inner loops too.
    Some(Table { edits: edits.into_iter().flatten().unique_by(|edit| edit.range.start).collect(), ..table })
}

/// The name of an array at a loop.
type ScopedName<'a> = (&'a Scope, &'a str);

/// Returns the names of `array` and the first token of each access. `None` unless those are all its accesses, and each is
/// to an integer of its type.
fn find_all_accesses<'a>(
    input: &'a ElementModel,
    unit: &TranslationUnit,
    array: VarId,
) -> Option<(Vec<ScopedName<'a>>, BTreeSet<u32>)> {
    let (ElementModel { scoped, model, vocabularies }, mut names, mut tokens) = (input, Vec::new(), BTreeSet::new());
    let get_spelling = |token| unit.get_spelling(token);
    let ty = model.program.get_variable(array).ty;
    for instance in &model.instances {
        for name in vocabularies[&instance.head].arrays.iter().filter(|name| name.array == array) {
            let (scope, target) = (&scoped.loops[instance.scope], instance.lvalues[name.lvalue].target.as_ref()?);
            let is_same_in_call = |other: &&LoopInstance| {
                vocabularies[&other.head].arrays.iter().any(|own| (own.lvalue, own.array) == (name.lvalue, array))
            };
            let text = &*scope.lvalues[name.lvalue].text;
            let own_accesses = list_accesses(&get_spelling, scope.span.first..scope.span.last + 1, text);
            let mut calls = model.instances.iter().filter(|other| other.scope == instance.scope);

            (target.arrays.len() == 1
                && name.first_index.is_zero()
                && (own_accesses.is_empty() || calls.all(|own| is_same_in_call(&own))))
            .then_some(())?;
            own_accesses.iter().all(|access| !access.has_address_operator).then_some(())?;
            tokens.extend(own_accesses.iter().map(|access| access.span.first));
            names.push((scope, text));
        }
    }
    let find_token = |span: Span| find_lvalue_token(unit, span).filter(|token| tokens.contains(token));
    let mut used_offsets = BTreeSet::new();
    for edge in model.source_graph.edges.values().flatten() {
        let (Op::Memory(op), Some(token)) = (&edge.op, find_token(edge.span)) else { continue };
        let own_type = match &**op {
            MemoryOp::Load { target, is_volatile: false, .. } => scoped.memory.program.get_variable(*target).ty,
            MemoryOp::Store { value, .. } => value.get_type(),
            MemoryOp::RequireAccess { .. } => continue,
            _ => return None,
        };
        (own_type == ty).then_some(())?;
        used_offsets.insert(unit.get_token_offset(token));
    }
    let graph = &model.graph;
    let edges = graph.edges.iter().filter_map(|(node, edges)| Some((node, edges.first()?)));
    let (nodes, spans): (Vec<_>, Vec<_>) = edges
        .filter(|(_, edge)| edge.op.get_accessed_array() == Some(array))
        .map(|(node, edge)| (node, edge.span))
        .unzip();
    let later_edges =
        find_reachable(nodes, |node| graph.iter_successors(node)).into_iter().flat_map(|node| &graph.edges[node]);
    let is_overwritten = later_edges.into_iter().any(|edge| [Op::Declare(array), Op::Clear(array)].contains(&edge.op));
    let is_complete = spans.into_iter().all(|span| find_token(span).is_some());
    let is_exact = tokens.iter().all(|token| used_offsets.contains(&unit.get_token_offset(*token)));
    (is_complete && is_exact && !is_overwritten).then_some((names, tokens))
}
