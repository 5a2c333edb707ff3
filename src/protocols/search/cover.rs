//! Checks whether the union of the visited cubes, under process renamings, contains a new cube.

use smallvec::SmallVec;

use super::cube::{Cube, CubeConstraints};
use super::literal::{IDENTITY, Literal, Renaming};
use crate::protocols::model::Process;

/// A cube is treated as not covered once the check exceeds this many branches.
const MAX_BRANCH_COUNT: usize = 2000;
/// Further renamings of visited cubes are ignored, to bound memory use.
const MAX_CLAUSE_COUNT: usize = 200_000;

/// The undecided literals of a renamed visited cube. A state outside that cube falsifies at least one of `literals`.
struct Clause {
    source: usize,
    literals: SmallVec<[Literal; 3]>,
}

impl CubeConstraints<'_> {
    /// True if some process renaming of `cube` contains all states of `self`.
    pub fn is_subsumed_by(&self, cube: &Cube) -> bool {
        self.has_matching_renaming(cube, &|truth| truth == Some(true), &mut |_| true)
    }

    /// True if `accepts_renaming` returns true for some renaming under which `accepts_truth` accepts the truth value of
    /// every literal of `cube`.
    #[inline]
    fn has_matching_renaming(
        &self,
        cube: &Cube,
        accepts_truth: &impl Fn(Option<bool>) -> bool,
        accepts_renaming: &mut impl FnMut(&Renaming) -> bool,
    ) -> bool {
        let first = self.get_system().protocol.get_first_parameter();
        cube.process_count <= self.process_count
            && self.extend_renaming(
                cube,
                &cube.literals,
                &mut IDENTITY.clone(),
                first,
                0,
                accepts_truth,
                accepts_renaming,
            )
    }

    /// Extends `renaming` by backtracking. The first `assigned_count` processes are already mapped, to the processes in
    /// `used_mask`.
    #[allow(clippy::too_many_arguments)]
    fn extend_renaming(
        &self,
        cube: &Cube,
        mut literals: &[Literal],
        renaming: &mut Renaming,
        assigned_count: usize,
        used_mask: u16,
        accepts_truth: &impl Fn(Option<bool>) -> bool,
        accepts_renaming: &mut impl FnMut(&Renaming) -> bool,
    ) -> bool {
        while let Some((literal, rest)) =
            literals.split_first().filter(|(literal, _)| literal.get_process_mask() >> assigned_count == 0)
        {
            if !accepts_truth(self.evaluate_literal(literal, renaming)) {
                return false;
            }
            literals = rest;
        }
        if assigned_count == cube.process_count {
            return accepts_renaming(renaming);
        }
        let min_process = cube.symmetric_predecessors[assigned_count]
            .map_or(0, |symmetric_process| renaming[usize::from(symmetric_process)]);
        (min_process..self.process_count as Process).filter(|process| used_mask >> process & 1 == 0).any(|process| {
            renaming[assigned_count] = process;
            self.extend_renaming(
                cube,
                literals,
                renaming,
                assigned_count + 1,
                used_mask | 1 << process,
                accepts_truth,
                accepts_renaming,
            )
        })
    }

    /// Returns the indices of a subset of `cubes` whose union contains all states of `self`, or `None` if none is
    /// found.
    pub fn find_cover<'c>(&self, cubes: impl Iterator<Item = (usize, &'c Cube)>) -> Option<Vec<usize>> {
        let mut clauses = Vec::new();
        for (source, cube) in cubes {
            self.has_matching_renaming(cube, &|truth| truth != Some(false), &mut |renaming| {
                let undecided =
                    cube.literals.iter().filter(|literal| self.evaluate_literal(literal, renaming).is_none());
                clauses.push(Clause {
                    source,
                    literals: undecided.filter_map(|literal| literal.rename_processes(renaming).ok()).collect(),
                });
                clauses.len() >= MAX_CLAUSE_COUNT
            });
        }
        let (mut used_sources, mut remaining_branches) = (Vec::new(), MAX_BRANCH_COUNT);
        let is_covered =
            prove_unsatisfiable(self.clone(), clauses.iter().collect(), &mut used_sources, &mut remaining_branches);
        used_sources.sort_unstable();
        used_sources.dedup();
        is_covered.then_some(used_sources)
    }
}

/// True if no state satisfies both `constraints` and all `clauses`. Uses unit propagation and branches on a shortest
/// clause.
fn prove_unsatisfiable(
    mut constraints: CubeConstraints,
    mut clauses: Vec<&Clause>,
    used_sources: &mut Vec<usize>,
    remaining_branches: &mut usize,
) -> bool {
    let count_undecided = |constraints: &CubeConstraints, clause: &Clause| {
        let mut truths =
            clause.literals.iter().map(|literal| constraints.evaluate_literal(literal, &IDENTITY)).enumerate();
        truths.try_fold((0, 0), |(count, last), (index, truth)| {
            truth.map_or(Some((count + 1, index)), |truth| truth.then_some((count, last)))
        })
    };
    let shortest = loop {
        let (mut shortest, mut has_changed, mut kept_count) = (None::<(usize, &Clause)>, false, 0);
        for index in 0..clauses.len() {
            let clause = clauses[index];
            let Some((count, last)) = count_undecided(&constraints, clause) else { continue };
            if count <= 1 {
                used_sources.push(clause.source);
                if count == 0 || !constraints.assume_literal(&clause.literals[last].to_negation()) {
                    return true;
                }
                has_changed = true;
                continue;
            }
            shortest = shortest.filter(|(min_count, _)| *min_count <= count).or(Some((count, clause)));
            clauses[kept_count] = clause;
            kept_count += 1;
        }
        clauses.truncate(kept_count);
        match shortest {
            None => return false,
            Some((_, clause)) if !has_changed => break clause,
            _ => {}
        }
    };
    clauses.retain(|clause| !std::ptr::eq(*clause, shortest));
    used_sources.push(shortest.source);
    for literal in &shortest.literals {
        let mut branch_constraints = constraints.clone();
        if branch_constraints.assume_literal(&literal.to_negation()) {
            let Some(remaining) = remaining_branches.checked_sub(1) else { return false };
            *remaining_branches = remaining;
            if !prove_unsatisfiable(branch_constraints, clauses.clone(), used_sources, remaining_branches) {
                return false;
            }
        }
        if !constraints.assume_literal(literal) {
            break;
        }
    }
    true
}
