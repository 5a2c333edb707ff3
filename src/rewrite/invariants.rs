//! Formats the loop invariants of a proof as C expressions.

use rustc_hash::FxHashMap;

use super::site::{LoopSite, LoopSyntax};
use crate::algebra::Formula;
use crate::analyze::prove::Proof;
use crate::c::TranslationUnit;
use crate::c::print::{Precedence, Printer};
use crate::ir::{FunctionId, Graph, Node, Span};

#[derive(Clone, Debug)]
pub struct LoopInvariant {
    pub function: FunctionId,
    /// The span of the loop statement, or of the labelled statements of a `goto` loop.
    pub span: Span,
    pub is_loop_statement: bool,
    /// A C expression without undefined behaviour that holds before each evaluation of the guard (in a `do` loop,
    /// before the body).
    pub expression: String,
}

/// Returns the invariants of `proof` in source order, omitting conjuncts that cannot be expressed with the variables in
/// scope at the loop head.
pub fn format_loop_invariants(unit: &TranslationUnit, graph: &Graph, proof: &Proof) -> Vec<LoopInvariant> {
    let mut bases: FxHashMap<FunctionId, Vec<Node>> = FxHashMap::default();
    graph.frames.iter().for_each(|frame| bases.entry(frame.function).or_default().push(frame.base));
    let mut invariants = Vec::new();
    for (function, bases) in bases {
        for site in LoopSite::find_all(unit, function) {
            let get_name = |symbol| site.get_symbol_name(unit, symbol);
            let printer = Printer::new(&get_name).with_int_width(unit.get_int_width());
            let keep_printable_conjuncts = |invariant: &Formula| {
                Formula::make_conjunction(
                    invariant
                        .get_conjuncts()
                        .iter()
                        .filter(|conjunct| printer.print_condition(conjunct).is_some())
                        .cloned(),
                )
            };
            let instances = bases.iter().filter_map(|base| proof.invariants.get(&(site.head.add_base(*base))));
            let code = instances
                .map(keep_printable_conjuncts)
                .reduce(|a, b| a.or(&b))
                .and_then(|invariant| printer.print_condition(&invariant));
            invariants.extend(code.map(|code| LoopInvariant {
                function,
                span: site.region.get_span(),
                is_loop_statement: matches!(site.form, LoopSyntax::Statement(_)),
                expression: code.format_operand(Precedence::Conditional),
            }));
        }
    }
    invariants.sort_by_key(|invariant| invariant.span);
    invariants
}
