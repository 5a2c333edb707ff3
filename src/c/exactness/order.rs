//! Finds expressions whose outcome depends on an unspecified evaluation order. CBMC explores only one order.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Analyzer, Impact, ObjectId};
use crate::ir::Span;

pub const ORDER_DEPENDENCY: &str = "an expression that depends on the unspecified evaluation order of its operands";

/// An effect of evaluating an expression. `Read` and `Write` have the object's ID, or `None` for an indirect access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Read(Option<ObjectId>),
    Write(Option<ObjectId>),
    /// A call of the function defined by the item with this index.
    Call(usize),
    IndirectCall,
    Input,
    /// A possible failure of the property.
    Failure,
    /// A possible end of the execution that is not a failure.
    Exit,
}

type Effects = FxHashSet<Effect>;

impl Analyzer<'_> {
    pub(super) fn record_effect(&mut self, effect: Effect) {
        self.get_summary().effects.push(effect);
    }

    pub(super) fn count_effects(&self) -> usize {
        self.summaries[self.item_index].effects.len()
    }

    /// Records unordered operands. `starts` has the effect count before each; the last one has just been visited.
    pub(super) fn record_unordered_operands(&mut self, span: Span, starts: &[usize]) {
        let ends = starts.iter().skip(1).copied().chain([self.count_effects()]);
        let ranges = starts.iter().zip(ends).map(|(&start, end)| start..end);
        let operands: Vec<Range<usize>> = ranges.filter(|range| !range.is_empty()).collect();
        let summary = self.get_summary();
        let is_pure = |effect: &Effect| matches!(effect, Effect::Read(_) | Effect::Input | Effect::Failure);
        if operands.len() > 1 && !summary.effects[starts[0]..].iter().all(is_pure) {
            summary.unordered_operands.push((span, operands));
        }
    }

    pub(super) fn check_evaluation_order(&mut self, reachable: &[usize]) {
        for &index in reachable {
            for (span, ranges) in std::mem::take(&mut self.summaries[index].unordered_operands) {
                let effects = &self.summaries[index].effects;
                let (mut earlier, mut earlier_direct, mut impact) = (Effects::default(), Effects::default(), None);
                for range in ranges {
                    let direct: Effects = effects[range].iter().copied().collect();
                    let all = self.add_callee_effects(&direct);
                    if self.can_overwrite(&direct, &earlier) || self.can_overwrite(&earlier_direct, &all) {
                        // CBMC may reload the target of an assignment to get its value, which matches no valid
                        // evaluation order.
                        impact = Some(Impact::Both);
                    } else if self.can_interfere(&all, &earlier) || self.can_interfere(&earlier, &all) {
                        impact.get_or_insert(Impact::Proof);
                    }
                    earlier.extend(all);
                    earlier_direct.extend(direct);
                }
                self.summaries[index].findings.extend(impact.map(|impact| (span, impact, ORDER_DEPENDENCY.to_owned())));
            }
        }
    }

    /// `direct` with the effects of the functions that it calls, except on their automatic variables.
    pub(super) fn add_callee_effects(&self, direct: &Effects) -> Effects {
        let mut all = direct.clone();
        let mut pending: Vec<Effect> = direct.iter().copied().collect();
        while let Some(effect) = pending.pop() {
            let implied = match effect {
                Effect::Call(index) => self.summaries[index].effects.clone(),
                Effect::IndirectCall => {
                    let targets = self.address_taken_functions.iter().filter_map(|name| self.definitions.get(name));
                    targets.map(|&index| Effect::Call(index)).chain([Effect::Failure]).collect()
                }
                _ => continue,
            };
            let is_visible = |effect: &Effect| match effect {
                Effect::Read(Some(id)) | Effect::Write(Some(id)) => self.objects[*id].is_static,
                _ => true,
            };
            pending.extend(implied.into_iter().filter(|effect| is_visible(effect) && all.insert(*effect)));
        }
        all
    }

    fn can_interfere(&self, first: &Effects, second: &Effects) -> bool {
        self.can_overwrite(first, second) || first.contains(&Effect::Exit) && second.contains(&Effect::Failure)
    }

    /// Whether `writer` may write an object that `other` accesses.
    fn can_overwrite(&self, writer: &Effects, other: &Effects) -> bool {
        let may_alias = |left: Option<ObjectId>, right: Option<ObjectId>| match (left, right) {
            (Some(id), None) | (None, Some(id)) => self.objects[id].is_address_taken,
            _ => left == right,
        };
        writer.iter().any(|effect| {
            let Effect::Write(target) = *effect else { return false };
            other.iter().any(|access| matches!(*access, Effect::Read(id) | Effect::Write(id) if may_alias(target, id)))
        })
    }
}
