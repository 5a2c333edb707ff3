//! Collects the attributes of a declaration, and evaluates those that affect a type or its layout.

use lang_c::ast::{Expression, Extension};
use lang_c::span::Node;

use super::Lowerer;
use super::declarators::DeclarationInfo;
use super::layout::LayoutAttributes;

impl Lowerer<'_> {
    /// An attribute that directly follows the body of a struct, union or enum belongs to that type.
    pub(super) fn collect_specifier_attributes(
        &mut self,
        extensions: &[Node<Extension>],
        follows_body: bool,
        declared: &mut DeclarationInfo,
    ) {
        let swap_if_following = |declared: &mut DeclarationInfo| {
            if follows_body {
                std::mem::swap(&mut declared.layout_attributes, &mut declared.tag_attributes);
            }
        };
        swap_if_following(declared);
        self.collect_attributes(extensions, declared);
        swap_if_following(declared);
    }

    pub(super) fn evaluate_alignment(&mut self, operand: &Node<Expression>) -> LayoutAttributes {
        let alignment = self.run_unevaluated(|this| this.evaluate_constant(operand));
        let alignment = alignment.and_then(|bytes| u64::try_from(bytes).ok()).filter(|bytes| bytes.is_power_of_two());
        self.output.memory.max_alignment = self.output.memory.max_alignment.max(alignment.unwrap_or(0));
        LayoutAttributes { alignment, is_unknown: alignment.is_none(), is_packed: false }
    }

    fn apply_attribute_arguments(
        &mut self,
        name: &str,
        arguments: &[Node<Expression>],
        declared: &mut DeclarationInfo,
    ) {
        let target = self.syntax.target;
        let layout = &mut declared.layout_attributes;
        match (name, arguments) {
            ("packed", _) => layout.is_packed = true,
            ("ms_struct", _) => layout.is_unknown = true,
            ("aligned", []) => layout.alignment = layout.alignment.max(Some(target.biggest_alignment.into())),
            ("aligned", [operand]) => layout.add_attributes(self.evaluate_alignment(operand)),
            ("mode", [Node { node: Expression::Identifier(mode), .. }]) => {
                declared.mode_bits = match mode.node.name.trim_matches('_') {
                    "QI" | "byte" => Some(8),
                    "HI" => Some(16),
                    "SI" => Some(32),
                    "DI" => Some(64),
                    _ => None,
                };
            }
            ("nonnull", _) if self.flags.models_memory() => {
                let positions: Option<Vec<_>> =
                    arguments.iter().map(|position| self.evaluate_constant(position)).collect();
                match positions.filter(|positions| !positions.is_empty()) {
                    Some(positions) => {
                        declared.attributes.extend(positions.iter().map(|position| format!("nonnull({position})")))
                    }
                    None => declared.attributes.push("nonnull()".into()),
                }
            }
            _ => {}
        }
    }

    pub(super) fn collect_attributes(&mut self, extensions: &[Node<Extension>], declared: &mut DeclarationInfo) {
        for extension in extensions {
            let name = match &extension.node {
                Extension::Attribute(attribute) => attribute.name.node.trim_matches('_'),
                Extension::AsmLabel(_) => "asm",
                Extension::AvailabilityAttribute(_) => continue,
            };
            if ["alias", "asm", "ifunc", "weakref"].contains(&name)
                && !self.is_thread_api_attribute(self.get_span(extension.span))
            {
                self.expose_words(self.get_span(extension.span));
            }
            declared.attributes.push(name.into());
            if let Extension::Attribute(attribute) = &extension.node {
                self.apply_attribute_arguments(name, &attribute.arguments, declared);
            }
        }
    }
}
