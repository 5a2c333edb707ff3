//! A protocol instance with a fixed process count, and the concrete semantics of its conditions and transitions.

use itertools::Itertools;

use crate::protocols::model::{
    Condition, Lvalue, MAX_PROCESS_COUNT, Process, Protocol, Quantified, Region, Relation, Sort, StateVar, Transition,
    Value,
};

/// One value per lvalue, in the order of [`Layout::list_lvalues`]. A constructor is stored as its index.
pub type State = Vec<i64>;

/// Maps each process index in a formula to a running process.
pub(super) type Binding = [Process; MAX_PROCESS_COUNT];

/// The offsets of the variables and array elements in a `State` with `process_count` processes.
#[derive(Clone, Debug)]
pub struct Layout<'a> {
    pub protocol: &'a Protocol,
    pub process_count: usize,
    start_offsets: Vec<usize>,
}

impl<'a> Layout<'a> {
    pub fn new(protocol: &'a Protocol, process_count: usize) -> Self {
        let sizes = protocol.variables.iter().map(|variable| process_count.pow(variable.arity as u32));
        let start_offsets = sizes.scan(0, |next, size| Some(std::mem::replace(next, *next + size))).collect();
        Self { protocol, process_count, start_offsets }
    }

    /// Returns all global variables and array elements. Their indices are running processes.
    pub fn list_lvalues(&self) -> impl Iterator<Item = Lvalue> {
        (0..self.start_offsets.len()).flat_map(|variable| self.list_elements(variable))
    }

    pub fn get_sort(&self, lvalue: &Lvalue) -> Sort {
        self.protocol.variables[lvalue.variable].sort
    }

    /// Returns all tuples of `count` distinct running processes.
    pub fn list_argument_tuples(&self, count: usize) -> impl Iterator<Item = Vec<Process>> {
        self.get_running_processes().permutations(count)
    }

    pub(super) fn list_elements(&self, variable: StateVar) -> impl Iterator<Item = Lvalue> {
        let arity = self.protocol.variables[variable].arity;
        let range = |position| 0..if position < arity { self.process_count as Process } else { 1 };
        range(0).cartesian_product(range(1)).map(move |indices| Lvalue { variable, indices: indices.into() })
    }

    pub(super) fn get_index(&self, lvalue: &Lvalue) -> usize {
        self.get_mapped_index(lvalue, |index| index)
    }

    pub(super) fn get_mapped_index(&self, lvalue: &Lvalue, resolve_process: impl Fn(Process) -> Process) -> usize {
        let indices = &lvalue.indices[..self.protocol.variables[lvalue.variable].arity];
        let offset =
            indices.iter().fold(0, |offset, index| offset * self.process_count + usize::from(resolve_process(*index)));
        self.start_offsets[lvalue.variable] + offset
    }

    /// Binds the fixed processes, then an item's parameters to `arguments`, then the indices of the updated `element`.
    pub(super) fn build_binding(&self, arguments: &[Process], element: Option<Lvalue>) -> Binding {
        let fixed = 0..self.protocol.get_first_parameter() as Process;
        let bound_processes =
            fixed.chain(arguments.iter().copied()).chain(element.into_iter().flat_map(|element| element.indices));
        let mut binding = Binding::default();
        binding.iter_mut().zip(bound_processes).for_each(|(slot, process)| *slot = process);
        binding
    }

    pub(super) fn list_region_bindings(&self, region: &Region) -> impl Iterator<Item = Binding> {
        self.list_argument_tuples(region.parameter_count).map(|arguments| self.build_binding(&arguments, None))
    }

    /// Returns all bindings of the parameters of `init`, which need not be distinct.
    pub(super) fn list_initial_bindings(&self) -> impl Iterator<Item = Binding> {
        let choices = (0..self.protocol.initial.parameter_count).map(|_| self.get_running_processes());
        choices.multi_cartesian_product().map(|arguments| self.build_binding(&arguments, None))
    }

    /// Returns `outer` extended with each process in the range of the quantifier `inner`.
    pub(super) fn list_body_bindings(&self, inner: &Quantified, outer: Binding) -> impl Iterator<Item = Binding> {
        let is_in_range =
            move |process: &Process| inner.excluded.iter().all(|other| outer[usize::from(*other)] != *process);
        self.get_running_processes().filter(is_in_range).map(move |process| {
            let mut binding = outer;
            binding[usize::from(inner.process)] = process;
            binding
        })
    }

    fn get_running_processes(&self) -> std::ops::Range<Process> {
        0..self.process_count as Process
    }
}

#[derive(Clone, Debug)]
pub struct Instance<'a> {
    pub layout: Layout<'a>,
    /// The value of sort `proc` that identifies each running process.
    pub process_ids: Vec<i64>,
    /// The factor by which reals in a state are scaled, in addition to `Protocol::scale`.
    pub real_scale: i64,
}

impl Instance<'_> {
    pub fn is_initial(&self, state: &[i64]) -> bool {
        let Layout { protocol, .. } = self.layout;
        let has_valid_count = match protocol.fixed_process_count {
            Some(count) => self.process_ids.len() == count,
            None => !self.process_ids.is_empty(),
        };
        has_valid_count
            && self.process_ids.iter().all_unique()
            && self
                .layout
                .list_lvalues()
                .zip(state)
                .all(|(lvalue, value)| self.is_valid_value(self.layout.get_sort(&lvalue), *value))
            && self
                .layout
                .list_initial_bindings()
                .all(|binding| self.evaluate_condition(&protocol.initial.condition, state, binding))
    }

    pub fn is_unsafe(&self, state: &[i64]) -> bool {
        self.layout.protocol.unsafe_regions.iter().any(|region| self.is_in_region(region, state))
    }

    pub fn is_in_region(&self, region: &Region, state: &[i64]) -> bool {
        self.layout
            .list_region_bindings(region)
            .any(|binding| self.evaluate_condition(&region.condition, state, binding))
    }

    /// Returns the successor of `state`; `nondet_values` supplies the values of `:= .` in order. Returns `None` if
    /// `transition` is disabled, an argument is invalid, or a value overflows `i64`.
    pub fn apply_transition(
        &self,
        state: &[i64],
        transition: &Transition,
        arguments: &[Process],
        nondet_values: &[i64],
    ) -> Option<State> {
        let layout = &self.layout;
        let are_running = arguments.iter().all(|process| layout.get_running_processes().contains(process));
        let are_arguments_valid =
            arguments.len() == transition.parameter_count && are_running && arguments.iter().all_unique();
        if !are_arguments_valid
            || !self.evaluate_condition(&transition.guard, state, layout.build_binding(arguments, None))
        {
            return None;
        }
        let (mut next, mut nondet_values) = (state.to_vec(), nondet_values.iter().copied());
        for update in &transition.updates {
            for element in layout.list_elements(update.variable) {
                let (sort, binding) = (layout.get_sort(&element), layout.build_binding(arguments, Some(element)));
                next[layout.get_index(&element)] =
                    match update.cases.iter().find(|case| self.evaluate_condition(&case.0, state, binding)) {
                        Some((_, value)) => self.evaluate_value(sort, value, state, binding).try_into().ok()?,
                        None => nondet_values.next().filter(|value| self.is_valid_value(sort, *value))?,
                    };
            }
        }
        Some(next)
    }

    fn is_valid_value(&self, sort: Sort, value: i64) -> bool {
        let protocol = self.layout.protocol;
        match sort {
            Sort::Enumeration(index) => (0..protocol.enumerations[index].constructors.len() as i64).contains(&value),
            Sort::Proc | Sort::Abstract(_) | Sort::Int | Sort::Real => true,
        }
    }

    fn evaluate_condition(&self, condition: &Condition, state: &[i64], binding: Binding) -> bool {
        let evaluate = |part, binding| self.evaluate_condition(part, state, binding);
        match condition {
            Condition::Compare(sort, left, relation, right) => {
                let [left, right] = [left, right].map(|side| self.evaluate_value(*sort, side, state, binding));
                match relation {
                    Relation::Equal => left == right,
                    Relation::Unequal => left != right,
                    Relation::Less => left < right,
                    Relation::AtMost => left <= right,
                }
            }
            Condition::All(parts) => parts.iter().all(|part| evaluate(part, binding)),
            Condition::Any(parts) => parts.iter().any(|part| evaluate(part, binding)),
            Condition::Forall(inner) => {
                self.layout.list_body_bindings(inner, binding).all(|extended| evaluate(&inner.body, extended))
            }
            Condition::Exists(inner) => {
                self.layout.list_body_bindings(inner, binding).any(|extended| evaluate(&inner.body, extended))
            }
        }
    }

    /// Evaluates `value` in `state`. The limits on constants and formula size prevent `i128` overflow.
    fn evaluate_value(&self, sort: Sort, value: &Value, state: &[i64], binding: Binding) -> i128 {
        let resolve_process = |process| binding[usize::from(process)];
        let read = |lvalue| i128::from(state[self.layout.get_mapped_index(lvalue, resolve_process)]);
        match value {
            Value::Constructor(position) => *position as i128,
            Value::Process(process) => self.process_ids[usize::from(resolve_process(*process))].into(),
            Value::Lvalue(lvalue) => read(lvalue),
            Value::Sum(terms, constant) => {
                let constant = i128::from(*constant) * if sort == Sort::Real { self.real_scale.into() } else { 1 };
                terms.iter().map(|(lvalue, coefficient)| read(lvalue) * i128::from(*coefficient)).sum::<i128>()
                    + constant
            }
        }
    }
}
