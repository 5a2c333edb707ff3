//! The abstract state of the points-to analysis: facts about the variables of the scalar program at one point.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::layout::Tag;
use crate::algebra::{AtomKind, Formula, FormulaKind, Int, Syntax, Term, compute_gcd};
use crate::domain::Congruence;
use crate::ir::{Expr, Program, VarId, iter_variables};

/// A variable is replaced by its definition only if that has at most this many variables.
const MAX_DEFINITION_VARIABLES: usize = 3;
const MAX_KNOWN_VALUES: usize = 16;

/// Sorted and not empty.
pub type TagSet = SmallVec<[Tag; 4]>;

type SharedMap<V> = Rc<BTreeMap<VarId, V>>;

/// States that the variable `value` equals the `size` bytes at `offset` in `region`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownValue {
    pub region: Tag,
    pub offset: Term,
    pub size: u8,
    pub value: VarId,
}

/// Each node has a copy, so the copies share each part until it changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The possible values of each tag variable. One without an entry is `Tag::UNKNOWN`.
    tags: SharedMap<TagSet>,
    /// Includes constants, which have the modulus 0.
    congruences: SharedMap<Congruence>,
    /// Variables that equal a linear term over other variables.
    definitions: SharedMap<Term>,
    known_values: Vec<KnownValue>,
}

pub fn match_variable(term: &Term) -> Option<VarId> {
    VarId::from_symbol(term.as_atom()?.as_symbol()?)
}

pub fn match_constant(term: &Term) -> Option<i128> {
    i128::try_from(term.as_constant()?).ok()
}

fn is_linear(term: &Term) -> bool {
    term.get_degree() <= 1 && term.iter_factors().all(|atom| atom.as_symbol().is_some())
}

/// Sets or removes the entry of `variable`. Copies `map` only if that changes it.
fn update_entry<V: Clone + PartialEq>(map: &mut SharedMap<V>, variable: VarId, value: Option<V>) {
    match value {
        _ if map.get(&variable) == value.as_ref() => {}
        Some(value) => _ = Rc::make_mut(map).insert(variable, value),
        None => _ = Rc::make_mut(map).remove(&variable),
    }
}

/// Copies `map` only if an entry fails `is_kept`.
fn retain_entries<V: Clone + PartialEq>(map: &mut SharedMap<V>, is_kept: impl Fn(VarId, &V) -> bool) {
    let dropped = map.iter().filter(|(variable, value)| !is_kept(**variable, value)).map(|(variable, _)| *variable);
    dropped.collect_vec().into_iter().for_each(|variable| update_entry(map, variable, None));
}

impl Facts {
    pub fn count_entries(&self) -> usize {
        self.tags.len() + self.congruences.len() + self.definitions.len()
    }

    /// Returns the possible values of `tag`, which is a constant or a tag variable.
    pub fn get_tags(&self, tag: &Term) -> TagSet {
        let constant = match_constant(tag).map(|value| smallvec![Tag::from_u32(value as u32)]);
        constant.or_else(|| Some(self.get_variable_tags(match_variable(tag)?))).unwrap_or(smallvec![Tag::UNKNOWN])
    }

    pub fn get_variable_tags(&self, variable: VarId) -> TagSet {
        self.tags.get(&variable).cloned().unwrap_or(smallvec![Tag::UNKNOWN])
    }

    /// Iterates over the possible values of all tag variables.
    pub fn iter_tags(&self) -> impl Iterator<Item = Tag> {
        self.tags.values().flatten().copied()
    }

    pub fn iter_congruences(&self) -> impl Iterator<Item = (VarId, &Congruence)> {
        self.congruences.iter().map(|(variable, congruence)| (*variable, congruence))
    }

    pub fn iter_definitions(&self) -> impl Iterator<Item = (VarId, &Term)> {
        self.definitions.iter().map(|(variable, definition)| (*variable, definition))
    }

    pub fn iter_known_values(&self) -> impl Iterator<Item = &KnownValue> {
        self.known_values.iter()
    }

    pub fn set_tags(&mut self, variable: VarId, tags: TagSet) {
        update_entry(&mut self.tags, variable, (tags[..] != [Tag::UNKNOWN]).then_some(tags));
    }

    /// Returns the tag variables that may have the value `tag`, which is not `Tag::UNKNOWN`.
    pub fn find_tag_variables(&self, tag: Tag) -> Vec<VarId> {
        self.tags.iter().filter(|(_, tags)| tags.contains(&tag)).map(|(variable, _)| *variable).collect()
    }

    pub fn get_constant(&self, variable: VarId) -> Option<i128> {
        let congruence = self.congruences.get(&variable).filter(|congruence| congruence.modulus.is_zero())?;
        i128::try_from(&congruence.residue).ok()
    }

    /// Replaces each variable of `syntax` by its constant value or its definition.
    pub fn simplify_syntax<S: Syntax>(&self, syntax: &S) -> S {
        syntax.substitute_symbols(|symbol| {
            let variable = VarId::from_symbol(symbol)?;
            self.get_constant(variable).map(Term::from_constant).or_else(|| self.definitions.get(&variable).cloned())
        })
    }

    /// Like `simplify_syntax`, but keeps the operations that may fail.
    pub fn simplify_expression(&self, program: &Program, expr: &Expr) -> Expr {
        expr.substitute_variables(&|variable| {
            let ty = program.get_variable(variable).ty;
            let define = || Some(Expr::from_term(self.definitions.get(&variable)?.clone(), ty, &program.variables));
            self.get_constant(variable).map(|value| Expr::Constant(value, ty)).or_else(define)
        })
    }

    pub fn compute_congruence(&self, term: &Term) -> Congruence {
        let (mut modulus, mut residue) = (Int::ZERO, Int::ZERO);
        for (monomial, coefficient) in term.get_summands() {
            let factor = match &monomial[..] {
                [] => Congruence::from_constant(Int::ONE),
                [atom] => match atom.get_kind() {
                    AtomKind::Symbol(symbol) => VarId::from_symbol(*symbol)
                        .and_then(|variable| self.congruences.get(&variable).cloned())
                        .unwrap_or(Congruence::ANY),
                    _ => Congruence::ANY,
                },
                _ => Congruence::ANY,
            };
            modulus = compute_gcd(&modulus, &(factor.modulus * coefficient));
            residue += factor.residue * coefficient;
        }
        Congruence::new(&modulus, &residue)
    }

    /// Updates the facts for the assignment of the simplified `value` to the integer `target`; `None` is any value.
    pub fn assign_integer(&mut self, program: &Program, target: VarId, value: Option<&Term>) {
        let congruence = value.map_or(Congruence::ANY, |value| self.compute_congruence(value));
        let target_term = program.get_term(target);
        let mentions_target = |term: &Term| iter_variables(term).contains(&target);
        let increment = value.and_then(|value| (value - &target_term).as_constant());
        let symbol = target.to_symbol(&program.get_variable(target).ty.get_range());
        // Returns false if `term` cannot be expressed over the new value of `target`.
        let update_term = |term: &mut Term| {
            if !mentions_target(term) {
                return true;
            }
            let Some(increment) = &increment else { return false };
            *term = term.replace_symbol(symbol, &(&target_term - &Term::from_constant(increment.clone())));
            true
        };
        let is_affected =
            |(_, definition): &(&VarId, &Term)| definition.iter_factors().any(|atom| atom.as_symbol() == Some(symbol));
        let affected =
            self.definitions.iter().filter(is_affected).map(|(variable, definition)| (*variable, definition.clone()));
        for (variable, mut definition) in affected.collect_vec() {
            update_entry(&mut self.definitions, variable, update_term(&mut definition).then_some(definition));
        }
        self.known_values.retain_mut(|known| known.value != target && update_term(&mut known.offset));
        let definition = value.filter(|value| {
            is_linear(value)
                && !mentions_target(value)
                && (1..=MAX_DEFINITION_VARIABLES).contains(&iter_variables(*value).count())
        });
        update_entry(&mut self.definitions, target, definition.cloned());
        update_entry(&mut self.congruences, target, (congruence != Congruence::ANY).then_some(congruence));
    }

    /// Returns the facts that hold if the simplified `condition` does, or `None` if it cannot hold.
    pub fn assume_condition(&self, condition: &Formula) -> Option<Self> {
        let is_excluded_equality = |conjunct: &Formula| {
            matches!(conjunct.get_kind(), FormulaKind::Zero(term)
                if !Congruence::from_constant(Int::ZERO).is_subset_of(&self.compute_congruence(term)))
        };
        if condition.is_false() || condition.get_conjuncts().iter().any(is_excluded_equality) {
            return None;
        }
        let mut refined = self.clone();
        for symbol in condition.collect_symbols() {
            let Some((variable, tags)) = VarId::from_symbol(symbol).and_then(|id| self.tags.get_key_value(&id)) else {
                continue;
            };
            let is_possible = |tag: &Tag| !condition.replace_symbol(symbol, &tag.to_term()).is_false();
            let tags: TagSet = tags.iter().copied().filter(is_possible).collect();
            tags.first()?;
            refined.set_tags(*variable, tags);
        }
        Some(refined)
    }

    pub fn find_known_value(&self, region: Tag, offset: &Term, size: u8) -> Option<VarId> {
        let is_match = |known: &&KnownValue| (known.region, &known.offset, known.size) == (region, offset, size);
        self.known_values.iter().find(is_match).map(|known| known.value)
    }

    pub fn add_known_value(&mut self, known: KnownValue) {
        if self.known_values.len() == MAX_KNOWN_VALUES {
            self.known_values.remove(0);
        }
        self.known_values.push(known);
    }

    pub fn forget_known_values(&mut self, region: Tag) {
        self.known_values.retain(|known| known.region != region);
    }

    /// Drops the facts about each variable that fails `is_kept`. A tag variable among them must be dead or `UNKNOWN`.
    pub fn retain_variables(&mut self, is_kept: impl Fn(VarId) -> bool) {
        retain_entries(&mut self.tags, |variable, _| is_kept(variable));
        self.retain_integers(is_kept);
    }

    /// Like `retain_variables`, but keeps the values of all tag variables.
    pub fn retain_integers(&mut self, is_kept: impl Fn(VarId) -> bool) {
        retain_entries(&mut self.congruences, |variable, _| is_kept(variable));
        retain_entries(&mut self.definitions, |variable, _| is_kept(variable));
    }

    pub fn compute_join(mut self, other: &Self) -> Self {
        let unknown: TagSet = smallvec![Tag::UNKNOWN];
        let all_tags = Rc::make_mut(&mut self.tags);
        other.tags.keys().for_each(|variable| _ = all_tags.entry(*variable).or_insert_with(|| unknown.clone()));
        for (variable, tags) in all_tags {
            let other_tags = other.tags.get(variable).unwrap_or(&unknown);
            if tags != other_tags {
                *tags = tags.iter().merge(other_tags).dedup().copied().collect();
            }
        }
        Rc::make_mut(&mut self.congruences).retain(|variable, left| {
            let Some(right) = other.congruences.get(variable) else { return false };
            if left != right {
                let modulus =
                    compute_gcd(&compute_gcd(&left.modulus, &right.modulus), &(&left.residue - &right.residue));
                *left = Congruence::new(&modulus, &left.residue);
            }
            *left != Congruence::ANY
        });
        retain_entries(&mut self.definitions, |variable, definition| {
            other.definitions.get(&variable) == Some(definition)
        });
        self.known_values.retain(|known| other.known_values.contains(known));
        self
    }
}
