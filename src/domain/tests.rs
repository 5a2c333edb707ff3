//! Property tests for every domain, on random sets paired with concrete points that they must contain.

use fastrand::Rng;

use super::{Congruences, Constraint, Dim, Domain, Intervals, LinearForm, Octagons, Polyhedra, ReducedProduct};
use crate::algebra::{Int, Interval};

const DIM_COUNT: Dim = 4;
const SEED_COUNT: u64 = 120;

type Point = Vec<Int>;

fn generate_point(rng: &mut Rng) -> Point {
    (0..DIM_COUNT).map(|_| rng.i32(-4..5).into()).collect()
}

fn evaluate_form(form: &LinearForm, point: &Point) -> Int {
    form.compute_value(|dim| point[dim as usize].clone())
}

fn satisfies_constraints(point: &Point, constraints: &[Constraint]) -> bool {
    constraints.iter().all(|constraint| constraint.is_satisfied_by(|dim| point[dim as usize].clone()))
}

fn generate_form(rng: &mut Rng) -> LinearForm {
    let coefficients = if rng.u8(..20) == 0 { [1, -1, 1 << 32, -3 << 60] } else { [1, -1, 1, rng.i64(-3..5)] };
    let terms: Vec<_> = (0..rng.u8(..4)).map(|_| (rng.u32(..DIM_COUNT), coefficients[rng.usize(..4)].into())).collect();
    LinearForm::new(terms, rng.i32(-4..5))
}

/// Generates a random constraint that `point` satisfies.
fn generate_constraint(rng: &mut Rng, point: &Point) -> Constraint {
    let form = generate_form(rng);
    let form = form.add_constant(-evaluate_form(&form, point));
    match rng.u8(..6) {
        0 => Constraint::Zero(form),
        1 => Constraint::Multiple(form, [2, 3, 4, 6, 1_i64 << 32][rng.usize(..5)].into()),
        _ => Constraint::AtMostZero(form.add_constant(-rng.i32(0..4))),
    }
}

fn make_singleton<D: Domain>(point: &Point) -> D {
    let mut set = D::make_top();
    (0..).zip(point).for_each(|(dim, value)| set.assign_dim(dim, &LinearForm::from_constant(value.clone())));
    set
}

/// Applies `depth` random operations to an abstract set and to concrete points, asserting after each that the set
/// contains the points.
fn generate_set<D: Domain>(rng: &mut Rng, depth: usize) -> (D, Vec<Point>) {
    if depth == 0 {
        let points = Vec::from_iter((0..if rng.bool() { 1 } else { 30 }).map(|_| generate_point(rng)));
        return (if let [point] = &points[..] { make_singleton(point) } else { D::make_top() }, points);
    }
    let ((mut set, mut points), dim) = (generate_set::<D>(rng, depth - 1), rng.u32(..DIM_COUNT));
    match rng.u8(..10) {
        0..4 => {
            let constraint = generate_constraint(rng, &points[0]);
            set.assume_constraint(&constraint);
            points.retain(|point| satisfies_constraints(point, std::slice::from_ref(&constraint)));
        }
        4 | 5 => {
            let form = generate_form(rng);
            set.assign_dim(dim, &form);
            points.iter_mut().for_each(|point| point[dim as usize] = evaluate_form(&form, point));
        }
        6 => {
            set.forget_dims(&|other| other == dim);
            points.iter_mut().for_each(|point| point[dim as usize] = rng.i32(-99..99).into());
        }
        choice => {
            let (other, other_points) = generate_set::<D>(rng, depth / 2);
            let (joined, threshold) = (set.compute_join(&other), Constraint::AtMostZero(generate_form(rng)));
            set = if choice == 7 { set.compute_widening(&joined, &[threshold]) } else { joined };
            points.extend(other_points);
        }
    }
    let (constraints, form) = (set.to_constraints(), generate_form(rng));
    let (bounds, congruence) = (set.compute_bounds(&form), set.compute_congruence(&form));
    for point in &points {
        assert!(!set.is_bottom() && satisfies_constraints(point, &constraints), "{point:?} is outside {set:?}");
        let value = Interval::from_point(evaluate_form(&form, point));
        assert!(
            value.is_within(&bounds) && congruence.tighten_interval(&value) == value,
            "{form:?} at {point:?} in {set:?}"
        );
    }
    (set, points)
}

fn check_operation_soundness<D: Domain>() {
    for seed in 0..SEED_COUNT {
        let rng = &mut Rng::with_seed(seed);
        let (set, points) = generate_set::<D>(rng, 8);
        let constraints = set.to_constraints();
        for point in (0..10).map(|_| generate_point(rng)).chain(points.into_iter().take(3)) {
            assert_eq!(
                make_singleton::<D>(&point).is_subset_of(&set),
                satisfies_constraints(&point, &constraints),
                "seed {seed}, {point:?}"
            );
        }
    }
}

fn check_lattice_laws<D: Domain>() {
    let is_equivalent = |a: &D, b: &D| a.is_subset_of(b) && b.is_subset_of(a);
    for seed in 0..SEED_COUNT {
        let rng = &mut Rng::with_seed(seed);
        let [(a, a_points), (b, b_points), (c, _)] = [(); 3].map(|()| generate_set::<D>(rng, 3));
        let (joined, intersection) = (a.compute_join(&b), a.compute_meet(&b));
        assert!(
            D::make_bottom().is_subset_of(&a) && a.is_subset_of(&D::make_top()) && !a.is_subset_of(&D::make_bottom()),
            "seed {seed}"
        );
        assert!(
            is_equivalent(&a.compute_join(&a), &a)
                && is_equivalent(&a.compute_join(&D::make_bottom()), &a)
                && is_equivalent(&D::make_bottom().compute_join(&a), &a)
        );
        assert!(
            a.is_subset_of(&joined) && b.is_subset_of(&joined) && is_equivalent(&joined, &b.compute_join(&a)),
            "seed {seed}"
        );
        assert!(is_equivalent(&joined.compute_join(&c), &a.compute_join(&b.compute_join(&c))), "seed {seed}");
        assert!(
            intersection.is_subset_of(&a)
                && intersection.is_subset_of(&b)
                && a.compute_meet(&D::make_bottom()).is_bottom(),
            "seed {seed}"
        );
        let [a_constraints, b_constraints, meet_constraints] = [&a, &b, &intersection].map(D::to_constraints);
        for point in a_points.iter().chain(&b_points) {
            assert_eq!(
                satisfies_constraints(point, &meet_constraints),
                satisfies_constraints(point, &a_constraints) && satisfies_constraints(point, &b_constraints),
                "seed {seed}"
            );
            assert!(
                !a.is_subset_of(&b)
                    || !satisfies_constraints(point, &a_constraints)
                    || satisfies_constraints(point, &b_constraints),
                "seed {seed}"
            );
        }
    }
}

fn check_widening_termination<D: Domain>() {
    for seed in 0..SEED_COUNT {
        let rng = &mut Rng::with_seed(seed);
        let (mut set, thresholds) =
            (make_singleton::<D>(&generate_point(rng)), [(); 3].map(|()| Constraint::AtMostZero(generate_form(rng))));
        let assignments = [(); 3].map(|()| (rng.u32(..DIM_COUNT), generate_form(rng)));
        let is_stable = (0..40).any(|_| {
            let mut next = set.clone();
            assignments.iter().for_each(|(dim, form)| next.assign_dim(*dim, form));
            let (is_stable, larger) = (next.is_subset_of(&set), set.compute_join(&next));
            set = set.compute_widening(&larger, &thresholds);
            assert!(larger.is_subset_of(&set), "seed {seed}");
            is_stable
        });
        assert!(is_stable, "seed {seed}");
    }
}

macro_rules! laws {
    ($($name:ident: $domain:ty,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn operations_are_sound() {
                check_operation_soundness::<$domain>();
            }

            #[test]
            fn lattice_laws_hold() {
                check_lattice_laws::<$domain>();
            }

            #[test]
            fn widening_terminates() {
                check_widening_termination::<$domain>();
            }
        }
    )*};
}

laws! {
    intervals: Intervals,
    octagons: Octagons,
    congruences: Congruences,
    polyhedra: Polyhedra,
    octagons_and_congruences: ReducedProduct<Octagons, Congruences>,
    polyhedra_and_congruences: ReducedProduct<Polyhedra, Congruences>,
}

fn make_form(coefficients: &[i64], constant: i64) -> LinearForm {
    LinearForm::new((0..).zip(coefficients.iter().map(|coefficient| Int::from(*coefficient))), constant)
}

#[test]
fn octagons_derive_transitive_difference_bounds() {
    let mut set = Octagons::make_top();
    set.assume_constraint(&Constraint::AtMostZero(make_form(&[1, -1, 0], 1)));
    set.assume_constraint(&Constraint::AtMostZero(make_form(&[0, 1, -1], 2)));
    set.assign_dim(0, &make_form(&[1], 1));
    assert_eq!(set.compute_bounds(&make_form(&[1, 0, -1], 0)), Interval::from_upper_bound(-2));
}

#[test]
fn congruence_join_infers_relational_congruence() {
    let singletons = [[0, 0], [1, 1], [0, 1 << 32]]
        .map(|point: [i64; 2]| make_singleton::<Congruences>(&point.map(Int::from).into()));
    let set = singletons.iter().fold(Congruences::make_bottom(), |set, singleton| set.compute_join(singleton));
    assert_eq!(set.to_constraints(), [Constraint::Multiple(make_form(&[-1, 1], 0), Int::ONE << 32)]);
}

#[test]
fn reduced_product_is_more_precise_than_its_components() {
    let mut set = ReducedProduct::<Intervals, Congruences>::make_top();
    set.assume_constraint(&Constraint::Multiple(make_form(&[1], -1), 4.into()));
    set.assume_constraint(&Constraint::Multiple(make_form(&[1, -1], 0), 8.into()));
    Constraint::from_range(&LinearForm::from_dim(0), &Interval::new(2, 8))
        .iter()
        .for_each(|bound| set.assume_constraint(bound));
    assert_eq!(set.compute_bounds(&LinearForm::from_dim(0)), Interval::new(5, 5));
    assert!(set.implies_constraint(&Constraint::Multiple(make_form(&[0, 1], -5), 8.into())));
}
