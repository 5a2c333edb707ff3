//! Generates benchmark workloads for the polyhedra domain.

use fastrand::Rng;
use unloop::internals::{Constraint, Dim, Domain, Int, LinearForm};

use crate::record::{RecordingDomain, record_trace};
use crate::trace::Trace;

fn generate_dense_form(rng: &mut Rng, dimension_count: Dim, constant: i32) -> LinearForm {
    LinearForm::new((0..dimension_count).map(|dim| (dim, Int::from(rng.i32(-9..=9)))), constant)
}

/// Records a convex hull of random points and an intersection of random half-spaces in `dimension_count` dimensions.
/// Each is then intersected with a half-space, transformed by an affine assignment and projected.
pub fn generate_dense_trace(dimension_count: Dim, seed: u64) -> Trace {
    let rng = &mut Rng::with_seed(seed);
    record_trace(|| {
        let (mut hull, mut intersection) = (RecordingDomain::make_bottom(), RecordingDomain::make_top());
        for _ in 0..dimension_count + 4 {
            let mut point = RecordingDomain::make_top();
            (0..dimension_count).for_each(|dim| point.assign_dim(dim, &LinearForm::from_constant(rng.i32(-9..=9))));
            hull = hull.compute_join(&point);
            intersection.assume_constraint(&Constraint::AtMostZero(generate_dense_form(rng, dimension_count, -50)));
        }
        for mut set in [hull, intersection] {
            set.to_constraints();
            set.assume_constraint(&Constraint::AtMostZero(generate_dense_form(rng, dimension_count, -20)));
            // The assignment is invertible. After a non-invertible one PPL repeats its representation conversion, which
            // can take minutes here.
            set.assign_dim(
                0,
                &(&generate_dense_form(rng, dimension_count, 1) + &LinearForm::new([(0, Int::from(10))], 0)),
            );
            set.compute_bounds(&generate_dense_form(rng, dimension_count, 0));
            set.forget_dims(&|dim| dim == 1);
            set.to_constraints();
        }
    })
}

/// Generates a C program with 200 live variables in groups of four. The groups share one loop if `shares_loop` is true,
/// and have one loop each otherwise.
pub fn generate_wide_program(shares_loop: bool) -> String {
    let repeat_per_group =
        |text: &str| (0..50).map(|group| text.replace('#', &group.to_string()) + "\n").collect::<String>();
    let step = "{ i#++; if (input()) a# += 2; else b# += 2; }";
    let loops = if shares_loop {
        format!("while (input()) {{\n{}}}\n", repeat_per_group(&format!("if (i# < n# && input()) {step}")))
    } else {
        repeat_per_group(&format!("while (i# < n#) {step}"))
    };
    format!(
        "int input(void); void reach_error(void);\nint main(void) {{\n{}{loops}{}}}\n",
        repeat_per_group("int n# = input(), i# = 0, a# = 0, b# = 0; if (n# < 0 || n# > 1000) return 0;"),
        repeat_per_group("if (a# + b# != 2 * i# || i# > n#) reach_error();"),
    )
}
