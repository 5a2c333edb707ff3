//! Generates programs that operate on buffers. Every statement is executed, so an injected bug always occurs.

use fastrand::Rng;
use itertools::Itertools;

const ELEMENT_TYPES: [&str; 5] = ["char", "unsigned char", "short", "unsigned", "long long"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    Overflow,
    Underflow,
    UseAfterFree,
    UseAfterScope,
    UseAfterReturn,
    DoubleFree,
    InvalidFree,
    Overlap,
    LiteralWrite,
    Leak,
}

const BUGS: [Bug; 14] = {
    use Bug::*;
    let o = Overflow;
    [
        o,
        o,
        o,
        o,
        o,
        Underflow,
        UseAfterFree,
        UseAfterScope,
        UseAfterReturn,
        DoubleFree,
        InvalidFree,
        Overlap,
        LiteralWrite,
        Leak,
    ]
};

#[derive(Clone)]
struct Buffer {
    /// An expression for the array or for the pointer to its first element.
    name: String,
    length: usize,
    /// Whether AddressSanitizer detects an access just before the buffer; `has_right_redzone` is for one just after it.
    has_left_redzone: bool,
    has_right_redzone: bool,
}

struct Generator {
    random: Rng,
    name_count: usize,
    /// The file-scope definitions.
    definitions: String,
    /// The buffers in scope, all initialized, with elements of the type `element$`.
    buffers: Vec<Buffer>,
    /// The bug that is still to be injected.
    pending_bug: Option<Bug>,
}

/// Returns a case for `join_cases` whose scopes nest at most `max_depth` deep, and its bug.
pub fn generate_case(seed: u64, max_depth: u32) -> (String, Option<Bug>) {
    let mut random = Rng::with_seed(seed);
    let is_possible = |bug: &Bug| max_depth > 0 || !matches!(bug, Bug::UseAfterScope | Bug::UseAfterReturn);
    let bug = random.choice(BUGS).filter(is_possible).filter(|_| random.bool());
    // The bug may have no opportunity in a program.
    loop {
        let definitions = format!(
            "/* seed {seed}, {bug:?} */\ntypedef {} element$;\n\
             struct view$ {{ char tag; element$ *data; unsigned length : 7; int bias : 4; element$ cache[2]; }};\n",
            random.choice(ELEMENT_TYPES).unwrap()
        );
        let mut generator =
            Generator { random: random.fork(), name_count: 0, definitions, buffers: Vec::new(), pending_bug: bug };
        let body = generator.generate_scope(max_depth);
        if generator.pending_bug.is_none() {
            return (format!("{}static void run$(void) {{\n{body}}}\n", generator.definitions), bug);
        }
    }
}

impl Generator {
    fn create_name(&mut self, prefix: &str) -> String {
        self.name_count += 1;
        format!("{prefix}{}$", self.name_count)
    }

    /// Decides whether to inject `bug` here.
    fn inject_bug(&mut self, bug: Bug) -> bool {
        self.pending_bug.take_if(|pending| *pending == bug && self.random.u32(..4) == 0).is_some()
    }

    fn choose_buffer(&mut self) -> Buffer {
        self.random.choice(&self.buffers).unwrap().clone()
    }

    /// Returns the length of `buffer`, plus 1 for an injected overflow.
    fn choose_extent(&mut self, buffer: &Buffer) -> usize {
        buffer.length + usize::from(buffer.has_right_redzone && self.inject_bug(Bug::Overflow))
    }

    fn generate_access(&mut self, pointer: &str, index: isize) -> String {
        let access = match self.random.u32(..4) {
            0 => format!("hash_value({pointer}[index]);"),
            1 => format!("hash_value(*({pointer} + index));"),
            2 => format!("{pointer}[index] = checksum;"),
            _ => format!("{pointer}[index] ^= 5;"),
        };
        format!("{{ int index = {index}; {access} }}\n")
    }

    /// Returns statements that declare a buffer, use the buffers in scope, and release the new one.
    fn generate_scope(&mut self, max_depth: u32) -> String {
        let (mut text, buffer, heap_pointer) = self.declare_buffer();
        self.buffers.push(buffer);
        for _ in 0..self.random.u32(1..4) {
            text += &if max_depth > 0 && self.random.u32(..5) < 2 {
                self.generate_nested_scope(max_depth - 1)
            } else {
                self.generate_statement()
            };
        }
        let Buffer { name, length, .. } = self.buffers.pop().unwrap();
        text += &format!("hash_bytes({name}, {length} * sizeof(element$));\n");
        let Some(pointer) = heap_pointer else {
            return if self.inject_bug(Bug::InvalidFree) { text + &format!("free({name});\n") } else { text };
        };
        if self.inject_bug(Bug::InvalidFree) {
            text += &format!("free((char *){pointer} + 1);\n");
        } else if !self.inject_bug(Bug::Leak) {
            text += &format!("free({pointer});\n");
        }
        if self.inject_bug(Bug::DoubleFree) {
            text +=
                &if self.random.bool() { format!("free({pointer});\n") } else { format!("realloc({pointer}, 4);\n") };
        } else if self.inject_bug(Bug::UseAfterFree) {
            text += &self.generate_access(&name, length as isize - 1);
        }
        text
    }

    /// Returns the declaration and initialization of a new buffer, the buffer, and the pointer to free, if any.
    fn declare_buffer(&mut self) -> (String, Buffer, Option<String>) {
        let (name, length) = (self.create_name("buffer"), self.random.usize(2..12));
        let size = format!("{length} * sizeof(element$)");
        let fill = |array: &str| format!("for (int i = 0; i < {length}; i++) {array}[i] = checksum + i * 37;\n");
        let values = (0..self.random.usize(1..=length)).map(|_| self.random.i8(..)).join(", ");
        let initializer = match self.random.bool() {
            true => format!("{{{values}}}"),
            false => format!("{{[{}] = 7, 8}}", self.random.usize(..length - 1)),
        };
        let mut buffer = Buffer { name: name.clone(), length, has_left_redzone: true, has_right_redzone: true };
        let kind = self.random.u32(..12);
        let text = match kind {
            0 => format!("element$ *{name} = malloc({size});\n{}", fill(&name)),
            1 => format!("element$ *{name} = calloc({length}, sizeof *{name});\n"),
            2 => {
                let old_length = self.random.usize(1..14);
                let stale_access =
                    if self.inject_bug(Bug::UseAfterFree) { self.generate_access("old", 0) } else { String::new() };
                format!(
                    "element$ *{name} = memset(malloc({old_length} * sizeof(element$)), 3, {old_length} * sizeof(element$));\n\
                     {{ element$ *old = {name}; {name} = realloc(old, {size}); {stale_access} }}\n\
                     for (int i = {old_length}; i < {length}; i++) {name}[i] = i;\n"
                )
            }
            3 => {
                (buffer.name, buffer.has_left_redzone) = (format!("{name}->items"), false);
                format!(
                    "struct {{ char tag; element$ items[]; }} *{name} = malloc(sizeof *{name} + {size});\n{}",
                    fill(&buffer.name)
                )
            }
            4 => format!("element$ {name}[{length}];\n{}", fill(&name)),
            5 => format!("element$ {name}[{length}] = {initializer};\n"),
            6 => format!("int {name}_length = {length};\nelement$ {name}[{name}_length];\n{}", fill(&name)),
            7 => format!("element$ *{name} = alloca({size});\n{}", fill(&name)),
            8 => {
                buffer.has_left_redzone = false;
                format!("static element$ {name}[{length}] = {initializer};\n")
            }
            9 => {
                buffer.has_left_redzone = false;
                self.definitions += &format!("element$ {name}[{length}] = {initializer};\n");
                String::new()
            }
            _ => {
                let (name, has_left_redzone, has_right_redzone) = (format!("{name}[1].items"), false, false);
                let variable =
                    std::mem::replace(&mut buffer, Buffer { name, length, has_left_redzone, has_right_redzone });
                let items =
                    if kind == 10 { format!("{{1}}, 2, {values}") } else { format!("[1].items = {initializer}, 4") };
                format!(
                    "struct {{ char tag; element$ items[{length}]; int end; }} {}[] = {{{items}}};\n",
                    variable.name
                )
            }
        };
        (text, buffer, (kind < 4).then_some(name))
    }

    fn generate_nested_scope(&mut self, max_depth: u32) -> String {
        let (label, kind) = (self.create_name("label"), self.random.u32(..5));
        if kind >= 3 {
            return self.generate_call(max_depth);
        }
        let body = self.generate_scope(max_depth);
        match kind {
            0 => format!("for (int round = 0; round < 2; round++) {{\n{body}if (round) break;\n}}\n"),
            1 => format!("{{ int round = 0; {label}: {{\n{body}if (!round++) goto {label};\n}} }}\n"),
            _ => {
                let access = self.generate_access("escaped", 1);
                let (inside, outside) =
                    if self.inject_bug(Bug::UseAfterScope) { ("", &*access) } else { (&*access, "") };
                let exit = if self.random.bool() { format!("goto {label};") } else { String::new() };
                format!(
                    "{{ element$ *escaped; {{ element$ local[3] = {{1, 2}}; escaped = local;\n\
                     {body}{inside}{exit} }} {label}:; {outside}}}\n"
                )
            }
        }
    }

    /// Defines a function that takes and returns a struct with a pointer to a buffer, and returns a call of it.
    fn generate_call(&mut self, max_depth: u32) -> String {
        let (function, buffer) = (self.create_name("function"), self.choose_buffer());
        let parameter = Buffer { name: "view.data".into(), ..buffer.clone() };
        let caller_buffers = std::mem::replace(&mut self.buffers, vec![parameter]);
        let body = self.generate_scope(max_depth);
        self.buffers = caller_buffers;
        let result = if self.inject_bug(Bug::UseAfterReturn) { "local" } else { "view.data" };
        self.definitions += &format!(
            "static struct view$ {function}(struct view$ view) {{\nelement$ local[2] = {{5, 6}};\n{body}\
             view.data = {result}; view.bias--; view.cache[1] = local[view.length % 2];\nreturn view;\n}}\n"
        );
        let (declaration, callee) = match self.random.u32(..3) {
            0 => (String::new(), function),
            1 => (format!("struct view$ (*callback)(struct view$) = {function};"), "(*callback)".into()),
            _ => {
                (format!("static struct view$ (*const table[])(struct view$) = {{0, &{function}}};"), "table[1]".into())
            }
        };
        let Buffer { name, length, .. } = buffer;
        format!(
            "{{ {declaration} struct view$ argument = {{.data = {name}, {length}, -2}}, result = {callee}(argument);\n\
             hash_value(result.bias * argument.bias); hash_bytes(result.cache, sizeof result.cache);\n{}}}\n",
            self.generate_access("result.data", 1)
        )
    }

    fn generate_statement(&mut self) -> String {
        let (buffer, other) = (self.choose_buffer(), self.choose_buffer());
        let (name, length) = (&buffer.name, buffer.length);
        match self.random.u32(..11) {
            0 | 1 if buffer.has_left_redzone && self.inject_bug(Bug::Underflow) => self.generate_access(name, -1),
            0 => {
                let extent = self.choose_extent(&buffer);
                self.generate_access(name, extent as isize - 1)
            }
            1 => format!("for (int i = 1; i < {}; i++) {name}[i] ^= {name}[i - 1];\n", self.choose_extent(&buffer)),
            2 => {
                let comparison = if self.choose_extent(&buffer) > length { "<=" } else { "<" };
                format!("for (element$ *p = {name}, *end = p + {length}; p {comparison} end;) hash_value(*p++);\n")
            }
            3 => {
                let extent = self.choose_extent(&buffer);
                format!(
                    "for (element$ *p = &{name}[{extent}]; p != {name};) {{ *--p = checksum; hash_value(p - {name}); }}\n"
                )
            }
            4 => format!("memset({name} + 1, checksum, {} * sizeof(element$));\n", self.choose_extent(&buffer) - 1),
            5 if length > 2 && self.inject_bug(Bug::Overlap) => {
                format!("memcpy({name} + 1, {name}, 2 * sizeof(element$));\n")
            }
            5 | 6 => {
                let count = self.random.usize(1..=length.min(other.length));
                let own_range = format!("{name} + {}", self.choose_extent(&buffer) - count);
                let (left, right) =
                    if self.random.bool() { (&own_range, &other.name) } else { (&other.name, &own_range) };
                let arguments = format!("({left}, {right}, {count} * sizeof(element$))");
                match self.random.u32(..3) {
                    _ if other.name == *name => format!("memmove{arguments};\n"),
                    0 => format!("hash_sign(memcmp{arguments});\n"),
                    _ => format!("memcpy{arguments};\n"),
                }
            }
            7 => {
                let access = if self.inject_bug(Bug::LiteralWrite) { "*literal = 'x'" } else { "hash_value(*literal)" };
                format!("{{ char *literal = strchr(\"literal\", 'r'); {access}; }}\n")
            }
            _ => self.generate_string_statement(&buffer),
        }
    }

    /// Writes a string that fills the last bytes of `buffer`, and reads it.
    fn generate_string_statement(&mut self, buffer: &Buffer) -> String {
        let (capacity, excess) = (self.random.usize(2..=buffer.length), self.choose_extent(buffer) - buffer.length);
        let text: String = (1..capacity + excess).map(|_| self.random.char('a'..='d')).collect();
        let write = match self.random.u32(..4) {
            0 => format!("strcpy(string, \"{text}\")"),
            1 => format!("strcat(strcpy(string, \"{}\"), \"{}\")", &text[..1], &text[1..]),
            2 => format!("strncpy(string, \"{}\", {})", &text[..1], text.len() + 1),
            // With an excess, the string has no terminator.
            _ => format!("memcpy(string, \"{text}\", {capacity}); for (char *p = string; *p; p++) *p ^= 32"),
        };
        let read = match self.random.u32(..4) {
            0 => "hash_value(strlen(string))",
            1 => "hash_sign(strcmp(string, \"bb\"))",
            2 => "char *found = strchr(string, 'b'); hash_value(found ? found - string : -1)",
            _ => "char *copy = strdup(string); hash_bytes(copy, strlen(copy) + 1); free(copy)",
        };
        format!("{{ char *string = (char *)({} + {}) - {capacity}; {write}; {read}; }}\n", buffer.name, buffer.length)
    }
}
