//! Simplifies a failing plan: smaller sizes, and uniform contents.

use super::plan::{Pattern, Plan, SiteId};
use super::{Execution, MemorySearch};

/// Shrinking may cost this many steps, plus `COST_FACTOR` times those of the failing execution.
const BASE_COST: u64 = 300_000;
const COST_FACTOR: u64 = 12;
const MAX_COST: u64 = 8_000_000;

struct Shrinker<'a, 'b> {
    search: &'a mut MemorySearch<'b>,
    best: Execution,
    remaining_cost: u64,
}

impl MemorySearch<'_> {
    /// Returns an execution with the same failure at the same instruction as `failing`.
    pub(super) fn shrink_execution(&mut self, failing: Execution) -> Execution {
        let remaining_cost = MAX_COST.min(BASE_COST + COST_FACTOR * failing.step_count);
        let sites: Vec<_> = failing.plan.streams.keys().copied().collect();
        let mut shrinker = Shrinker { search: self, best: failing, remaining_cost };
        sites.iter().for_each(|site| shrinker.simplify_pattern(*site));
        // A second round shrinks the values that a later input had bounded from below.
        for site in sites.iter().chain(&sites) {
            shrinker.shrink_scalar(*site);
        }
        shrinker.best
    }
}

impl Shrinker<'_, '_> {
    fn try_plan(&mut self, plan: Plan) -> bool {
        if self.remaining_cost == 0 || self.search.is_past_deadline() {
            return false;
        }
        let step_limit = self.best.step_count + self.best.step_count / 8 + 100;
        let execution = self.search.execute_plan(plan, step_limit, step_limit);
        self.remaining_cost = self.remaining_cost.saturating_sub(execution.step_count + 100);
        let is_same = (&execution.outcome, execution.instruction) == (&self.best.outcome, self.best.instruction);
        if is_same {
            self.best = execution;
        }
        is_same
    }

    fn simplify_pattern(&mut self, site: SiteId) {
        let Some(stream) = self.best.plan.streams.get(&site).filter(|stream| stream.usage.read_count > 1) else {
            return;
        };
        if matches!(&stream.pattern, Pattern::Periodic(values) if values.len() == 1) && stream.overrides.is_empty() {
            return;
        }
        for value in [0, stream.usage.first_value] {
            let plan =
                self.best.plan.with_edited_stream(site, |stream| stream.set_pattern(Pattern::from_constant(value)));
            if self.try_plan(plan) {
                return;
            }
        }
    }

    /// Returns the value of `site` if it is a scalar input that is read once.
    fn get_scalar_value(&self, site: SiteId) -> Option<i128> {
        let stream = self.best.plan.streams.get(&site)?;
        (!stream.is_memory && stream.usage.read_count == 1).then_some(stream.usage.first_value)
    }

    /// Moves the value of `site` toward 0: together with the inputs that are close to it, and then alone.
    fn shrink_scalar(&mut self, site: SiteId) {
        let Some(value) = self.get_scalar_value(site).filter(|value| *value != 0) else { return };
        let is_close = |other: &SiteId| {
            self.get_scalar_value(*other).is_some_and(|other| (other - value).abs() <= value.abs() / 8)
        };
        let group: Vec<_> = self.best.plan.streams.keys().copied().filter(is_close).collect();
        if group.len() > 1 {
            self.shrink_group(site, &group);
        }
        self.shrink_group(site, &[site]);
    }

    /// Bisects the magnitude of `site`, and subtracts the same amount from each member of `group`.
    fn shrink_group(&mut self, site: SiteId, group: &[SiteId]) {
        let mut lower_bound = 0;
        for round in 0.. {
            let Some(value) = self.get_scalar_value(site).filter(|value| value.abs() > lower_bound) else { return };
            let magnitude = match round {
                0 => 0,
                // A solver's boundary value is often minimal already. 12 preserves common block sizes.
                1 if !self.try_magnitude(site, group, value.abs() - 1) => {
                    if value.abs() < 12 || !self.try_magnitude(site, group, value.abs() - 12) {
                        return;
                    }
                    continue;
                }
                1 => continue,
                _ if value.abs() > 4 * (lower_bound + 1) => {
                    (value.abs() * (lower_bound + 1).min(1 << 60)).isqrt().max(lower_bound)
                }
                _ => lower_bound.midpoint(value.abs()),
            };
            if !self.try_magnitude(site, group, magnitude) {
                lower_bound = magnitude + 1;
            }
        }
    }

    fn try_magnitude(&mut self, site: SiteId, group: &[SiteId], magnitude: i128) -> bool {
        let Some(value) = self.get_scalar_value(site) else { return false };
        let mut plan = self.best.plan.clone();
        for (_, stream) in plan.streams.iter_mut().filter(|(member, _)| group.contains(member)) {
            stream.set_pattern(Pattern::from_constant(stream.usage.first_value - value + value.signum() * magnitude));
        }
        self.try_plan(plan)
    }
}
