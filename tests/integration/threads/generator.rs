//! Generates seeded random multithreaded programs, as syntax trees and as C source.

use fastrand::Rng;

/// Variable names by index: 3 shared variables, 1 thread-local variable, then 2 automatic variables of each function.
pub const VARIABLE_NAMES: [&str; 6] = ["g", "h", "k", "mine", "a", "b"];
pub const SHARED_VARIABLE_COUNT: usize = 3;
const FIRST_AUTOMATIC_INDEX: usize = 4;

#[derive(Clone, Debug)]
pub enum Expr {
    Number(i8),
    Variable(usize),
    /// A variable of the second thread in a pair check.
    OtherThreadVariable(usize),
    Input,
    Binary(&'static str, Box<Expr>, Box<Expr>),
}

#[derive(Debug)]
pub enum Statement {
    Assign(usize, Expr),
    Assume(Expr),
    /// The first field is the unique ID of the check.
    Assert(usize, Expr),
    PairCheck(usize, Expr),
    If(Expr, Vec<Statement>, Vec<Statement>),
    While(Expr, Vec<Statement>),
    Lock(usize),
    Unlock(usize),
    Atomic(Vec<Statement>),
    Spawn {
        function: usize,
        handle: usize,
    },
    Join(usize),
    Exit,
}

pub struct Program {
    /// The initial values of the shared and thread-local variables. Automatic variables are initialized to 0.
    pub initial_values: [i8; FIRST_AUTOMATIC_INDEX],
    /// The function bodies; index 0 is `main`.
    pub functions: Vec<Vec<Statement>>,
}

#[derive(Clone, Copy, Default)]
struct BlockContext {
    depth: usize,
    is_atomic: bool,
    /// The lowest mutex index that may be locked; mutexes are locked in ascending order.
    min_mutex_index: usize,
}

struct Generator {
    rng: Rng,
    check_count: usize,
    shared_count: usize,
    /// Whether most accesses are protected by mutex 0.
    prefers_locking: bool,
}

fn build_binary(operator: &'static str, left: Expr, right: Expr) -> Expr {
    Expr::Binary(operator, left.into(), right.into())
}

impl Generator {
    fn select_variable(&mut self) -> usize {
        if self.rng.u8(..5) < 3 {
            self.rng.usize(..self.shared_count)
        } else {
            self.rng.usize(SHARED_VARIABLE_COUNT..VARIABLE_NAMES.len())
        }
    }

    fn generate_operand(&mut self) -> Expr {
        if self.rng.bool() { Expr::Number(self.rng.i8(0..3)) } else { Expr::Variable(self.select_variable()) }
    }

    fn generate_value(&mut self) -> Expr {
        match self.rng.u8(..4) {
            0 => build_binary(
                ["+", "-"][self.rng.usize(..2)],
                Expr::Variable(self.select_variable()),
                self.generate_operand(),
            ),
            _ => self.generate_operand(),
        }
    }

    fn generate_comparison(&mut self, left: Expr, right: Expr) -> Expr {
        build_binary(["==", "!=", "<=", ">=", "<=", ">="][self.rng.usize(..6)], left, right)
    }

    fn generate_condition(&mut self) -> Expr {
        let (left, right) = (Expr::Variable(self.select_variable()), self.generate_value());
        self.generate_comparison(left, right)
    }

    fn generate_branch_condition(&mut self) -> Expr {
        if self.rng.u8(..3) == 0 { Expr::Input } else { self.generate_condition() }
    }

    fn generate_assertion(&mut self) -> Statement {
        self.check_count += 1;
        Statement::Assert(self.check_count, self.generate_condition())
    }

    fn generate_pair_check(&mut self) -> Statement {
        let (own_variable, other) = (
            self.select_variable(),
            Expr::OtherThreadVariable(self.rng.usize(FIRST_AUTOMATIC_INDEX..VARIABLE_NAMES.len())),
        );
        self.check_count += 1;
        let condition = if self.rng.bool() {
            Expr::Number(0)
        } else {
            self.generate_comparison(Expr::Variable(own_variable), other)
        };
        Statement::PairCheck(self.check_count, condition)
    }

    fn generate_block(&mut self, context: BlockContext) -> Vec<Statement> {
        let count = self.rng.usize(1..=4 - context.depth.min(2));
        (0..count)
            .flat_map(|_| self.generate_statements(BlockContext { depth: context.depth + 1, ..context }))
            .collect()
    }

    fn generate_locked_block(&mut self, mutex: usize, context: BlockContext) -> Vec<Statement> {
        let mut body = self.generate_block(BlockContext { min_mutex_index: mutex + 1, ..context });
        body.insert(0, Statement::Lock(mutex));
        body.push(Statement::Unlock(mutex));
        body
    }

    fn generate_statements(&mut self, context: BlockContext) -> Vec<Statement> {
        use Statement::{Assign, Assume, Atomic, Exit, If, While};
        let (can_nest, is_interruptible) = (context.depth < 3, !context.is_atomic);
        if self.prefers_locking && is_interruptible && context.min_mutex_index == 0 && self.rng.u8(..8) != 0 {
            return self.generate_locked_block(0, context);
        }
        let (target, flag) = (self.select_variable(), self.rng.usize(..self.shared_count));
        let build_increment =
            |variable, amount| Assign(variable, build_binary("+", Expr::Variable(variable), Expr::Number(amount)));
        vec![match self.rng.u8(..24) {
            0..3 => build_increment(target, 1),
            3 => build_increment(target, -1),
            4 => Assign(target, Expr::Input),
            5 => Assume(self.generate_condition()),
            6..10 => self.generate_assertion(),
            10 if is_interruptible => self.generate_pair_check(),
            11 if can_nest => If(self.generate_branch_condition(), self.generate_block(context), Vec::new()),
            12 if can_nest => {
                If(self.generate_branch_condition(), self.generate_block(context), self.generate_block(context))
            }
            13 if can_nest && is_interruptible => While(self.generate_branch_condition(), self.generate_block(context)),
            14 if is_interruptible => While(self.generate_condition(), Vec::new()),
            15 | 16 if can_nest && is_interruptible && context.min_mutex_index < 2 => {
                let mutex = self.rng.usize(context.min_mutex_index..2);
                return self.generate_locked_block(mutex, context);
            }
            17 | 18 if can_nest => Atomic(self.generate_block(BlockContext { is_atomic: true, ..context })),
            // A lock or semaphore implemented with an atomic block.
            19 if can_nest && is_interruptible => {
                let is_free = build_binary("<=", Expr::Variable(flag), Expr::Number(self.rng.i8(0..2)));
                let mut statements =
                    vec![Atomic(vec![Assume(is_free), build_increment(flag, 1)]), self.generate_pair_check()];
                statements.extend(self.generate_block(context));
                statements.push(if self.rng.bool() {
                    Atomic(vec![build_increment(flag, -1)])
                } else {
                    build_increment(flag, -1)
                });
                return statements;
            }
            20 if is_interruptible && self.rng.bool() => If(self.generate_branch_condition(), vec![Exit], Vec::new()),
            _ => Assign(target, self.generate_value()),
        }]
    }

    fn generate_main(&mut self, functions: usize) -> Vec<Statement> {
        let (mut body, inner) = (Vec::new(), BlockContext { depth: 2, ..BlockContext::default() });
        let count = self.rng.usize(1..=3);
        for handle in 0..count {
            if self.rng.u8(..4) == 0 {
                body.extend(self.generate_statements(inner));
            }
            let spawn = Statement::Spawn { function: 1 + handle % functions, handle };
            if handle + 1 == count && self.rng.bool() {
                body.push(Statement::While(if self.rng.bool() { Expr::Number(1) } else { Expr::Input }, vec![spawn]));
                body.push(self.generate_assertion());
                return body;
            }
            body.push(spawn);
        }
        body.extend((0..count).filter(|_| self.rng.u8(..4) != 0).map(Statement::Join));
        body.push(self.generate_assertion());
        body
    }
}

impl Program {
    pub fn from_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (initial_values, count) = ([(); FIRST_AUTOMATIC_INDEX].map(|()| rng.i8(0..3) / 2), rng.usize(1..=2));
        let mut generator = Generator {
            check_count: 0,
            shared_count: rng.usize(1..=SHARED_VARIABLE_COUNT),
            prefers_locking: rng.u8(..4) == 0,
            rng,
        };
        let mut functions = vec![generator.generate_main(count)];
        for _ in 0..count {
            let mut body = generator.generate_block(BlockContext::default());
            body.push(generator.generate_assertion());
            functions.push(body);
        }
        Self { initial_values, functions }
    }

    /// Returns the C source. Each check is on its own line, which ends with `// ` and the ID of the check.
    pub fn format_source(&self) -> String {
        let [g, h, k, mine] = self.initial_values;
        let mut text = format!(
            "{}pthread_mutex_t m0 = PTHREAD_MUTEX_INITIALIZER, m1 = PTHREAD_MUTEX_INITIALIZER;\n\
             int g = {g}, h = {h}, k = {k};\n__thread int mine = {mine};\n",
            super::PRELUDE
        );
        for (index, body) in self.functions.iter().enumerate().rev() {
            let header = match index {
                0 => "int main(void) {\npthread_t t0, t1, t2;".into(),
                _ => format!("void *f{index}(void *unused) {{"),
            };
            text += &format!("{header}\nint a = 0, b = 0;\n{}return 0;\n}}\n", format_block(body));
        }
        text
    }
}

fn format_block(block: &[Statement]) -> String {
    block.iter().map(|statement| format_statement(statement) + "\n").collect()
}

fn format_statement(statement: &Statement) -> String {
    match statement {
        Statement::Assign(target, value) => format!("{} = {};", VARIABLE_NAMES[*target], format_expr(value)),
        Statement::Assume(condition) => format!("__VERIFIER_assume({});", format_expr(condition)),
        Statement::Assert(check_id, condition) => {
            format!("if (!{}) reach_error(); // {check_id}", format_expr(condition))
        }
        Statement::PairCheck(check_id, condition) => {
            format!("__unloop_check_pair({}); // {check_id}", format_expr(condition))
        }
        Statement::If(test, then, otherwise) => {
            format!("if ({}) {{\n{}}} else {{\n{}}}", format_expr(test), format_block(then), format_block(otherwise))
        }
        Statement::While(test, body) => format!("while ({}) {{\n{}}}", format_expr(test), format_block(body)),
        Statement::Lock(mutex) => format!("pthread_mutex_lock(&m{mutex});"),
        Statement::Unlock(mutex) => format!("pthread_mutex_unlock(&m{mutex});"),
        Statement::Atomic(body) => {
            format!("__VERIFIER_atomic_begin();\n{}__VERIFIER_atomic_end();", format_block(body))
        }
        Statement::Spawn { function, handle } => format!("pthread_create(&t{handle}, 0, f{function}, 0);"),
        Statement::Join(handle) => format!("pthread_join(t{handle}, 0);"),
        Statement::Exit => "pthread_exit(0);".into(),
    }
}

fn format_expr(expr: &Expr) -> String {
    match expr {
        Expr::Number(value) => value.to_string(),
        Expr::Variable(variable) => VARIABLE_NAMES[*variable].into(),
        Expr::OtherThreadVariable(variable) => format!("__unloop_other({})", VARIABLE_NAMES[*variable]),
        Expr::Input => "__VERIFIER_nondet_bool()".into(),
        Expr::Binary(operator, left, right) => format!("({} {operator} {})", format_expr(left), format_expr(right)),
    }
}
