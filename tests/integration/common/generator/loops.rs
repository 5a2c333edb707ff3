//! Generates loops whose syntactic form, guard and statements are selected independently at random.

use super::{CHECK_PLACEHOLDER, Generator, Variable, format_literal};

impl Generator {
    pub(super) fn emit_random_loops(&mut self) {
        for name in &["a", "b", "c"][..self.rng.usize(1..=3)] {
            let variable = self.generate_variable(name);
            let start = if self.is_one_in(5) { "n".to_owned() } else { format_literal(variable.start) };
            self.declare_variable(&variable, &start);
            self.data_variables.push(variable);
        }
        for _ in 0..self.select_element(&[1, 1, 1, 2]) {
            self.emit_loop(1);
        }
        if self.checked_expression.is_none() {
            let variable = self.select_data_variable();
            self.emit_check(1, variable);
        }
    }

    /// Generates a variable whose initial value is near zero, or within 14 strides of its type's limit.
    fn generate_variable(&mut self, name: &str) -> Variable {
        let ty = self.select_type();
        let stride = self.select_element(&[1, 1, 1, 2, 3, 7, -1, -1, -2, -5]);
        let start = if self.is_one_in(4) {
            (if stride > 0 { ty.max } else { ty.min })
                - stride * self.rng.i128(0..14)
                - self.rng.i128(0..2) * stride.signum()
        } else if stride > 0 {
            self.select_element(&[0, 0, 1, 5, -3]).max(ty.min)
        } else {
            self.rng.i128(8..30)
        };
        Variable { name: name.to_owned(), ty, start, stride }
    }

    fn emit_loop(&mut self, depth: usize) {
        let counter = self.generate_variable(&format!("i{}", self.counters.len()));
        let (guard, step) = (self.generate_guard(&counter), counter.format_increment());
        let start = format!("{} = {}", counter.name, format_literal(counter.start));
        let label = format!("again_{}", counter.name);
        let (test_label, exit_label) = (format!("test_{}", counter.name), format!("done_{}", counter.name));
        let goto_exit = format!("goto {exit_label};");
        self.declare_variable(&counter, "0");
        self.counters.push(counter.clone());

        let (header, footer, jumps): (_, _, &[&str]) = match self.rng.u8(0..10) {
            0..3 => {
                (format!("for ({start}; {guard}; {step}) {{"), "}".to_owned(), &["break;", "continue;", &goto_exit])
            }
            3..6 => (format!("{start}; while ({guard}) {{"), format!("  {step}; }}"), &["break;", &goto_exit]),
            6 => (format!("{start}; do {{"), format!("  {step}; }} while ({guard});"), &["break;"]),
            7 | 8 => (
                format!("{start}; goto {test_label}; {label}: ;"),
                format!("  {step}; {test_label}: if ({guard}) goto {label};"),
                &[&goto_exit],
            ),
            _ => (format!("{start}; {label}: if ({guard}) {{"), format!("  {step}; goto {label}; }}"), &[]),
        };
        self.emit_line(depth, &header);
        for _ in 0..self.rng.u8(1..=3) {
            self.emit_statement(depth + 1, &counter, jumps);
        }
        let marker = self.generate_line_marker();
        self.emit_line(depth, &format!("{marker}{footer}"));
        if self.lines.iter().any(|line| line.contains(&goto_exit)) {
            self.emit_line(depth, &format!("{exit_label}: ;"));
        }
    }

    fn generate_guard(&mut self, counter: &Variable) -> String {
        let name = &counter.name;
        let comparison = if counter.stride > 0 {
            self.select_element(&["<", "<", "<="])
        } else {
            self.select_element(&[">", ">", ">="])
        };
        let end = counter.compute_value_after(self.rng.i128(0..14));
        let input = if counter.ty.min < 0 { "n" } else { "n + 9" };
        let bounded = match self.rng.u8(0..8) {
            0..4 if counter.start.abs() < 50 => format!("{name} {comparison} {input}"),
            4 if (end - counter.start) % counter.stride == 0 => format!("{name} != {}", format_literal(end)),
            _ => format!("{name} {comparison} {}", format_literal(end)),
        };
        match self.rng.u8(0..10) {
            0 => format!("{bounded} && __VERIFIER_nondet_bool()"),
            1 => format!("{bounded} && {}", self.generate_condition(counter)),
            _ => bounded,
        }
    }

    fn emit_statement(&mut self, depth: usize, counter: &Variable, jumps: &[&str]) {
        let statement = match self.rng.u8(0..14) {
            0 if depth == 2 => return self.emit_loop(depth),
            1..4 if self.checked_expression.is_none() => {
                let variable = if self.rng.bool() { counter.clone() } else { self.select_data_variable() };
                return self.emit_check(depth, variable);
            }
            4 if !jumps.is_empty() => {
                format!("if ({}) {}", self.generate_condition(counter), self.select_element(jumps))
            }
            5 => format!("if ({}) {}", self.generate_condition(counter), self.generate_update(counter)),
            6 | 7 => format!(
                "if ({}) {} else {}",
                self.generate_condition(counter),
                self.generate_update(counter),
                self.generate_update(counter)
            ),
            8 => self.generate_switch(counter),
            _ => self.generate_update(counter),
        };
        self.emit_line(depth, &statement);
    }

    fn generate_switch(&mut self, counter: &Variable) -> String {
        let (selector, first) = match self.rng.u8(0..3) {
            0 => (format!("{} % 2", counter.name), 0),
            1 => ("n".to_owned(), self.rng.i128(1..4)),
            _ => (counter.name.clone(), counter.compute_value_after(self.rng.i128(0..9)).min(counter.ty.max - 1)),
        };
        let labels = [
            format!("case {}", format_literal(first)),
            format!("case {}", format_literal(first + 1)),
            "default".to_owned(),
        ];
        let case = |label: &String| {
            format!("{label}: {} {}", self.generate_update(counter), self.select_element(&["break; ", "break; ", ""]))
        };
        format!("switch ({selector}) {{ {}}}", labels.iter().map(case).collect::<String>())
    }

    fn generate_update(&mut self, counter: &Variable) -> String {
        let target = self.select_data_variable();
        let name = &target.name;
        match self.rng.u8(0..19) {
            0 | 1 => format!("{name} += {};", counter.format_operand(&target)),
            2 => format!("{name} -= {};", self.select_data_variable().format_operand(&target)),
            3 => format!("{name} += n;"),
            4 => format!("{name} = {};", counter.name),
            5 => format!("{name} = {};", self.rng.u8(0..4)),
            6 => format!("{name} = {name} {};", self.select_element(&["* 2", "/ 2", "% 5 + 1", "^ 1"])),
            7 => {
                let definition = format!("#define STEP_{name}(it) ((it) += {})\n", target.stride);
                self.file_scope += &format!("#ifndef STEP_{name}\n{definition}#endif\n");
                format!("STEP_{name}({name});")
            }
            8 if self.getters.contains(name) => format!("{name} = get_{name}() + 1;"),
            9 => format!("{name} = plus({name}, {});", target.stride),
            _ => format!("{};", target.format_increment()),
        }
    }

    fn generate_condition(&mut self, counter: &Variable) -> String {
        let operand = if self.is_one_in(3) { self.select_data_variable() } else { counter.clone() };
        let (name, comparison) = (&operand.name, self.select_element(&["<", "<=", ">", ">=", "==", "!="]));
        match self.rng.u8(0..8) {
            0 => "__VERIFIER_nondet_bool()".to_owned(),
            1 => format!("{name} % 2 == 0"),
            2 => format!("{name} {comparison} n"),
            _ => format!("{name} {comparison} {}", format_literal(operand.compute_value_after(self.rng.i128(0..9)))),
        }
    }

    fn emit_check(&mut self, depth: usize, variable: Variable) {
        self.checked_expression = Some(variable.name);
        self.emit_line(depth, CHECK_PLACEHOLDER);
    }
}
