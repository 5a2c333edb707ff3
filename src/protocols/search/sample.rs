//! Random sampling of nondeterministic update values and of complete states within a cube.

use fastrand::Rng;

use super::cube::CubeConstraints;
use super::ground::{GroundCondition, Number, StateLayout, encode_process};
use super::literal::{Literal, Renaming};
use super::system::System;
use crate::protocols::model::{Process, Sort};

/// Number of distinct values sampled for an abstract or numeric sort.
pub const SAMPLE_VALUE_COUNT: Number = 3;
const MAX_ATTEMPT_COUNT: usize = 12;

pub fn sample_value(system: &System, layout: &StateLayout, position: usize, rng: &mut Rng) -> Number {
    let variable = usize::from(layout.state_vars[position].variable);
    let process_count = layout.process_count as Process;
    match system.protocol.variables[variable].sort {
        Sort::Enumeration(_) => sample_constructor(system.get_full_mask(variable).unwrap_or(1), rng),
        Sort::Proc if rng.u8(..4) == 0 => sample_external_process(layout, rng),
        Sort::Proc => encode_process(rng.u8(..process_count)),
        Sort::Abstract(_) | Sort::Int => rng.i32(0..SAMPLE_VALUE_COUNT),
        Sort::Real => rng.i32(0..SAMPLE_VALUE_COUNT).saturating_mul(system.protocol.scale.try_into().unwrap_or(1)),
    }
}

fn sample_external_process(layout: &StateLayout, rng: &mut Rng) -> Number {
    if rng.bool() { 1 } else { encode_process(layout.process_count as Process) - 1 }
}

fn sample_constructor(mask: u64, rng: &mut Rng) -> Number {
    (0..64).filter(|value| mask >> value & 1 == 1).nth(rng.u32(..mask.count_ones()) as usize).unwrap_or(0)
}

/// Samples a state that satisfies `constraints` under `renaming`. Returns `None` if `MAX_ATTEMPT_COUNT` greedy attempts
/// fail.
pub fn sample_state(
    constraints: &CubeConstraints,
    layout: &StateLayout,
    renaming: &Renaming,
    rng: &mut Rng,
) -> Option<Vec<Number>> {
    let system = constraints.get_system();
    let mut state: Vec<Number> =
        (0..layout.state_vars.len()).map(|position| sample_value(system, layout, position, rng)).collect();
    let mut comparisons = Vec::new();
    for literal in
        constraints.to_cube().literals.iter().map(|literal: &Literal| layout.ground_literal(literal, renaming))
    {
        match literal {
            GroundCondition::In(position, mask) => state[position] = sample_constructor(mask, rng),
            GroundCondition::Compare(linear, relation) => comparisons.push((linear, relation)),
            constant => constant.is_true_in_state(&|_| 0).then_some(())?,
        }
    }
    let mut constrained_positions: Vec<usize> =
        comparisons.iter().flat_map(|(linear, _)| &linear.terms).map(|(position, _)| *position).collect();
    constrained_positions.sort_unstable();
    constrained_positions.dedup();
    for _ in 0..MAX_ATTEMPT_COUNT {
        rng.shuffle(&mut constrained_positions);
        let mut unassigned = constrained_positions.clone();
        // Process equations with one unassigned state variable first, since they determine its value.
        let is_last_unassigned = |unassigned: &[usize], position: usize, terms: &[(usize, i64)]| {
            terms.iter().any(|term| term.0 == position)
                && terms.iter().all(|term| term.0 == position || !unassigned.contains(&term.0))
        };
        while !unassigned.is_empty() {
            let is_forced = |position: &usize| {
                comparisons.iter().any(|(linear, relation)| {
                    relation.is_satisfied_by(0)
                        && !relation.is_satisfied_by(-1)
                        && is_last_unassigned(&unassigned, *position, &linear.terms)
                })
            };
            let position = unassigned.iter().copied().find(is_forced).unwrap_or(unassigned[0]);
            let decidable: Vec<_> = comparisons
                .iter()
                .filter(|(linear, _)| is_last_unassigned(&unassigned, position, &linear.terms))
                .collect();
            let mut values: Vec<Number> = (0..4).map(|_| sample_value(system, layout, position, rng)).collect();
            let sort = system.protocol.variables[usize::from(layout.state_vars[position].variable)].sort;
            values.push(if sort == Sort::Proc { sample_external_process(layout, rng) } else { SAMPLE_VALUE_COUNT });
            state[position] = 0;
            for (linear, _) in &decidable {
                let factor = linear.terms.iter().find(|term| term.0 == position).map_or(1, |term| term.1);
                let boundary =
                    Number::try_from(linear.evaluate_in_state(&|position| state[position]).saturating_div(-factor))
                        .unwrap_or(0);
                values.extend([0, 1, -1].map(|offset| boundary.saturating_add(offset)));
            }
            let satisfies_all = |value: &Number| {
                decidable.iter().all(|(linear, relation)| {
                    relation.is_satisfied_by(
                        linear.evaluate_in_state(&|other| if other == position { *value } else { state[other] }),
                    )
                })
            };
            let Some(value) = values.into_iter().find(satisfies_all) else { break };
            state[position] = value;
            unassigned.retain(|other| *other != position);
        }
        if unassigned.is_empty() {
            return Some(state);
        }
    }
    None
}
