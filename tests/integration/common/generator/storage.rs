//! Selects the storage of each variable, which determines its declaration and the lvalues that access it.

use super::{Generator, Variable};

impl Generator {
    /// Declares `variable` with a random kind of storage, and initializes it to `initializer`.
    pub(super) fn declare_variable(&mut self, variable: &Variable, initializer: &str) {
        let (name, mut ty) = (&variable.name, variable.ty.name.to_owned());
        if self.is_one_in(8) {
            self.file_scope += &format!("#ifndef TYPE_{name}\n#define TYPE_{name} {ty}\n#endif\n");
            ty = format!("TYPE_{name}");
        }
        let object_name = format!("{name}_cell");
        let (declaration, lvalues) = match self.rng.u8(0..14) {
            0 | 1 => {
                let storage = self.select_element(&["", "static "]);
                self.file_scope +=
                    &format!("{storage}{ty} {object_name};\n{ty} get_{name}(void) {{ return {object_name}; }}\n");
                self.getters.push(name.clone());
                (format!("{object_name} = {initializer};"), vec![object_name])
            }
            2 => (format!("static {ty} {object_name}; {object_name} = {initializer};"), vec![object_name]),
            3 => (
                format!("struct {{ {ty} other, value; }} {object_name} = {{0, {initializer}}};"),
                vec![format!("{object_name}.value")],
            ),
            4 | 5 => (
                format!("{ty} {object_name} = {initializer}, *{name}_at = &{object_name};"),
                vec![format!("(*{name}_at)"), object_name],
            ),
            6 if self.is_one_in(3) => {
                let declaration =
                    format!("{ty} {object_name} = {initializer}, *{name}_at = 0; {name}_at = &{object_name};");
                (declaration, vec![format!("{name}_at[0]"), object_name])
            }
            _ => (format!("{ty} {name} = {initializer};"), vec![name.clone()]),
        };
        self.declarations += &format!("  {declaration}\n");
        self.lvalues.insert(name.clone(), lvalues);
    }

    /// Returns `text` with each variable name replaced by a randomly selected lvalue for that variable.
    pub(super) fn substitute_lvalues(&mut self, text: &str) -> String {
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let substitute_identifier = |segment: &str| {
            let (identifier, rest) = segment.split_at(segment.find(is_separator).unwrap_or(segment.len()));
            let alternatives = self.lvalues.get(identifier);
            format!(
                "{}{rest}",
                alternatives.map_or(identifier, |alternatives| &alternatives[self.rng.usize(..alternatives.len())])
            )
        };
        text.split_inclusive(is_separator).map(substitute_identifier).collect()
    }
}
