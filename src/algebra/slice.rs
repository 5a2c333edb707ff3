//! Slicing of a large conjunction to the conjuncts relevant to a goal.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Formula, Symbol, Syntax};

/// Conjuncts with more symbols are dropped, since they would connect otherwise independent groups of conjuncts.
const MAX_SYMBOLS_PER_CONJUNCT: usize = 12;

pub struct Slicer<'a> {
    conjuncts: Vec<(&'a Formula, Vec<Symbol>)>,
    indices_by_symbol: FxHashMap<Symbol, Vec<usize>>,
}

impl<'a> Slicer<'a> {
    pub fn new(premise: &'a Formula) -> Self {
        let mut conjuncts: Vec<_> =
            premise.get_conjuncts().iter().map(|conjunct| (conjunct, conjunct.collect_symbols())).collect();
        conjuncts.retain(|(_, symbols)| symbols.len() <= MAX_SYMBOLS_PER_CONJUNCT);
        let mut indices_by_symbol: FxHashMap<Symbol, Vec<usize>> = FxHashMap::default();
        for (index, (_, symbols)) in conjuncts.iter().enumerate() {
            symbols.iter().for_each(|symbol| indices_by_symbol.entry(*symbol).or_default().push(index));
        }
        Self { conjuncts, indices_by_symbol }
    }

    /// Returns the conjuncts transitively connected to `goal` by shared symbols.
    pub fn select_relevant_conjuncts(&self, goal: &Formula) -> Formula {
        let (mut pending, mut visited, mut relevant) = (goal.collect_symbols(), FxHashSet::default(), Vec::new());
        while let Some(symbol) = pending.pop() {
            for index in
                self.indices_by_symbol.get(&symbol).into_iter().flatten().filter(|index| visited.insert(**index))
            {
                relevant.push(self.conjuncts[*index].0.clone());
                pending.extend(&self.conjuncts[*index].1);
            }
        }
        Formula::make_conjunction(relevant)
    }
}
