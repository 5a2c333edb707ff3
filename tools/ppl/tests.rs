//! Differential tests of `Polyhedra`: against PPL, and with small limits against `BlockLimits::UNLIMITED`.

use fastrand::Rng;
use unloop::internals::{BlockLimits, Constraint, Dim, Domain, Int, LinearForm, Polyhedra};

use crate::record::{RecordingDomain, record_trace};
use crate::{Ppl, inputs};

const DIMENSION_COUNT: Dim = 6;

/// Generates a form with 1 to 3 terms, so that independent blocks arise. Some coefficients are shifted left by 31, 62
/// or 70 bits.
fn generate_form(rng: &mut Rng) -> LinearForm {
    let generate_coefficient =
        |rng: &mut Rng| Int::from(rng.i32(-2..=2)) << [31, 62, 70].get(rng.usize(..60)).copied().unwrap_or(0);
    let terms: Vec<_> = (0..rng.usize(1..4)).map(|_| (rng.u32(..DIMENSION_COUNT), generate_coefficient(rng))).collect();
    LinearForm::new(terms, generate_coefficient(rng) * 3 - 2)
}

fn generate_constraint(rng: &mut Rng) -> Constraint {
    if rng.u8(..6) == 0 { Constraint::Zero(generate_form(rng)) } else { Constraint::AtMostZero(generate_form(rng)) }
}

/// Returns the result of a random domain operation on `set`; `other` is the second operand of binary operations.
fn apply_random_operation<D: Domain>(rng: &mut Rng, set: &D, other: &D) -> D {
    let (mut next, dim) = (set.clone(), rng.u32(..DIMENSION_COUNT));
    match rng.u8(..14) {
        0..4 => next.assume_constraint(&generate_constraint(rng)),
        4 | 5 => next.assign_dim(dim, &generate_form(rng)),
        6 | 7 => next.assign_dim(dim, &(&generate_form(rng) + &LinearForm::from_dim(dim))),
        8 => next.forget_dims(&|other| other == dim || other == 2 * dim),
        9 => next = set.compute_meet(other),
        10 => {
            next = set.compute_widening(&set.compute_join(other), &[generate_constraint(rng), generate_constraint(rng)])
        }
        _ => next = set.compute_join(other),
    }
    next
}

/// Intersects `set` with a random box, whose intervals may be singletons or have no upper bound.
fn constrain_to_random_box<D: Domain>(rng: &mut Rng, mut set: D) -> D {
    for dim in 0..DIMENSION_COUNT {
        let low = rng.i32(-3..3);
        set.assume_constraint(&Constraint::AtMostZero((-&LinearForm::from_dim(dim)).add_constant(low)));
        if rng.u8(..5) > 0 {
            set.assume_constraint(&Constraint::AtMostZero(
                LinearForm::from_dim(dim).add_constant(-low - rng.i32(-2..3).max(0)),
            ));
        }
    }
    set
}

#[test]
fn ppl_computes_identical_results() {
    let ppl = Ppl::build_replayer().unwrap();
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let trace = record_trace(|| {
            let mut sets = vec![constrain_to_random_box(rng, RecordingDomain::make_top()); 3];
            for _ in 0..30 {
                let [target, other] = [(); 2].map(|()| rng.usize(..sets.len()));
                let next = apply_random_operation(rng, &sets[target], &sets[other]);
                next.is_subset_of(&sets[other]);
                next.compute_bounds(&generate_form(rng));
                if !next.is_bottom() && next.to_constraints().len() < 25 {
                    sets[target] = next;
                }
            }
        });
        ppl.measure_replay_seconds(&trace.format_trace(BlockLimits::UNLIMITED))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
    ppl.measure_replay_seconds(&inputs::generate_dense_trace(7, 0).format_trace(BlockLimits::UNLIMITED)).unwrap();
}

#[test]
fn ppl_replay_rejects_incorrect_result() {
    let ppl = Ppl::build_replayer().unwrap();
    let trace = |bound| format!("top 0 = 0\nassume 0 1 le -5 1 0 2 = 1 le {bound} 1 0 1\n");
    assert!(ppl.measure_replay_seconds(&trace(-2)).is_ok());
    assert!(ppl.measure_replay_seconds(&trace(-3)).unwrap_err().to_string().contains("line 2"));
}

#[test]
fn small_budget_overapproximates_exact_result() {
    let copy_without_limits = |set: &Polyhedra| Polyhedra::with_limits(BlockLimits::UNLIMITED).compute_meet(set);
    let mut precision_loss_count = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let top = Polyhedra::with_limits(BlockLimits { max_rows: rng.usize(2..12), max_bits: 64 });
        let mut sets = [constrain_to_random_box(rng, top.clone()), constrain_to_random_box(rng, top)];
        for _ in 0..20 {
            let [set, other] = &sets;
            let (expected, next) = (
                apply_random_operation(&mut rng.clone(), &copy_without_limits(set), &copy_without_limits(other)),
                apply_random_operation(rng, set, other),
            );
            // Widening is not monotonic, so its result only has to contain the convex hull of its operands.
            assert!(
                expected.is_subset_of(&next)
                    || copy_without_limits(set).compute_join(&copy_without_limits(other)).is_subset_of(&next),
                "seed {seed}"
            );
            precision_loss_count += usize::from(!next.is_subset_of(&expected));
            sets = [other.clone(), if next.is_bottom() { set.clone() } else { next }];
        }
    }
    assert!(precision_loss_count > 100, "the block limits were reached only {precision_loss_count} times");
}
