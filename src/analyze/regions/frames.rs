//! Names what one instance of a loop may assign, by the lvalues that are in scope at its head.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::builder::Builder;
use super::layout::{Origin, Tag};
use super::loop_model::SourceInstance;
use super::translate::{Source, Translation};
use crate::algebra::Term;
use crate::ir::contract::{FrameItem, Location, Lvalue, LvalueKind, Scope};
use crate::ir::{AllocationKind, Expr, MemoryOp, Node, Op, Storage, VarId};

pub struct FrameBuilder<'a> {
    source: &'a Source<'a>,
    translation: &'a mut Translation,
    scope: &'a Scope,
    instance: &'a mut SourceInstance,
}

/// A write to a region. `size` is `None` unless it is a constant.
struct Write {
    region: Tag,
    offset: Term,
    size: Option<i128>,
    /// The variables in the address.
    base_variables: Vec<VarId>,
}

impl<'a> FrameBuilder<'a> {
    pub fn new(
        source: &'a Source,
        translation: &'a mut Translation,
        scope: &'a Scope,
        instance: &'a mut SourceInstance,
    ) -> Self {
        Self { source, translation, scope, instance }
    }

    /// Also sets `has_moving_base` of the instance's lvalues. The error is a reason.
    pub fn build_frame(mut self) -> Result<BTreeSet<FrameItem>, String> {
        let (mut frame, mut writes) = (BTreeSet::new(), Vec::new());
        let is_reachable = self.translation.facts.contains_key(&self.instance.head);
        for node in self.instance.nodes.clone() {
            let Some(edge) = self.source.graph.edges[node].first() else { continue };
            for variable in edge.op.get_written_variables() {
                frame.extend(self.name_variable(*variable, is_reachable)?);
            }
            if self.translation.facts.contains_key(&node) {
                writes.extend(self.collect_writes(node, &edge.op)?);
            }
        }
        let overlaps_write = |index: usize, (tag, start): (Tag, i128)| {
            let end = start + i128::from(self.scope.lvalues[index].size.unwrap_or(0));
            let may_overlap = |write: &Write| match write.offset.as_constant().zip(write.size) {
                Some((offset, size)) => offset < end.into() && &offset + size > start.into(),
                None => self.find_enclosing_array(write).is_none(),
            };
            writes.iter().any(|write| write.region == tag && may_overlap(write))
        };
        let mut is_moving = Vec::new();
        for lvalue in &self.scope.lvalues {
            let is_changed = |pointer: usize| {
                frame.contains(&FrameItem::Lvalue(pointer))
                    || self.instance.lvalues[pointer].address.is_some_and(|address| overlaps_write(pointer, address))
            };
            is_moving.push(
                matches!(lvalue.location, Location::Pointee(pointer, _) if is_moving[pointer] || is_changed(pointer)),
            );
        }
        self.instance
            .lvalues
            .iter_mut()
            .zip(is_moving)
            .for_each(|(lvalue, is_moving)| lvalue.has_moving_base = is_moving);
        for write in &writes {
            frame.insert(self.name_write(write)?);
        }
        Ok(frame)
    }

    /// Returns `None` for a variable that does not outlive an iteration.
    fn name_variable(&self, variable: VarId, is_reachable: bool) -> Result<Option<FrameItem>, String> {
        let is_variable = |lvalue: &Lvalue| matches!(lvalue.location, Location::Variable(id) if id == variable);
        let (index, variable) =
            (self.scope.lvalues.iter().position(is_variable), self.source.memory.program.get_variable(variable));
        if index.is_none() && is_reachable && matches!(variable.storage, Storage::Static { .. }) {
            return Err(format!("it assigns `{}`, which is not in scope at the loop", variable.name));
        }
        Ok(index.map(FrameItem::Lvalue))
    }

    fn collect_writes(&mut self, node: Node, op: &Op) -> Result<Vec<Write>, String> {
        let (address, size) = match op {
            // Other opaque operations rarely assign anything, and the verifier checks the frame.
            Op::Opaque(opaque) if opaque.may_run_program_code() && !opaque.calls_back => {
                return Err(format!("it contains {}", opaque.reason.trim_end_matches(',')));
            }
            Op::Memory(op) => match &**op {
                MemoryOp::Store { address, size, .. } => (address, Expr::from_int((*size).into())),
                MemoryOp::Copy { destination, size, .. } | MemoryOp::Fill { destination, size, .. } => {
                    (destination, size.clone())
                }
                MemoryOp::Free { .. }
                | MemoryOp::Allocate { kind: AllocationKind::Heap | AllocationKind::Alloca, .. } => {
                    return Err("it allocates or frees memory, which a frame cannot describe".into());
                }
                _ => return Ok(Vec::new()),
            },
            Op::Skip
            | Op::Jump(_)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Declare(_)
            | Op::Clear(_)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Call { .. }
            | Op::Fail(_)
            | Op::Stop
            | Op::Opaque(_)
            | Op::Thread(_) => return Ok(Vec::new()),
        };
        let mut builder =
            Builder::new(self.source, &mut self.translation.layout, node, self.translation.facts[&node].clone());
        let (pointer, size) = (builder.evaluate_address(address), builder.evaluate_integer(&size));
        let tags = builder.facts.get_tags(&pointer.tag);
        if tags.contains(&Tag::UNKNOWN) || tags.contains(&Tag::ABSOLUTE) {
            return Err("it stores through a pointer whose object is not known".into());
        }
        let mut base_variables = Vec::new();
        address.visit_variables(&mut |variable| base_variables.push(variable));
        let is_inside = |tag: &Tag| matches!(builder.layout.get_region(*tag).origin, Origin::Allocation(site, _) if self.instance.nodes.contains(&site));
        let make_write = |region| Write {
            region,
            offset: builder.facts.simplify_syntax(&pointer.offset),
            size: builder.evaluate_constant(&size),
            base_variables: base_variables.clone(),
        };
        Ok(tags.iter().copied().filter(|tag| tag.is_region() && !is_inside(tag)).map(make_write).collect())
    }

    /// Returns the smallest lvalue that satisfies `is_selected` and contains `start..end` of `region`.
    fn find_enclosing_lvalue(
        &self,
        region: Tag,
        start: i128,
        end: i128,
        is_selected: impl Fn(LvalueKind) -> bool,
    ) -> Option<usize> {
        let encloses = |index: &usize| {
            let (lvalue, resolved) = (&self.scope.lvalues[*index], &self.instance.lvalues[*index]);
            let is_around = |(tag, offset): (Tag, i128)| {
                tag == region && offset <= start && lvalue.size.is_some_and(|size| end <= offset + i128::from(size))
            };
            is_selected(lvalue.kind) && !resolved.has_moving_base && resolved.address.is_some_and(is_around)
        };
        (0..self.scope.lvalues.len()).filter(encloses).min_by_key(|index| self.scope.lvalues[*index].size)
    }

    /// C confines an indexed write to the array in which its constant part lies.
    fn find_enclosing_array(&self, write: &Write) -> Option<usize> {
        let start = i128::try_from(write.offset.get_constant_part()).ok()?.max(0);
        self.find_enclosing_lvalue(write.region, start, start + 1, |kind| matches!(kind, LvalueKind::Array { .. }))
    }

    fn name_write(&self, write: &Write) -> Result<FrameItem, String> {
        let constant_offset = write.offset.as_constant().and_then(|offset| i128::try_from(offset).ok());
        let field = constant_offset
            .zip(write.size)
            .and_then(|(start, size)| self.find_enclosing_lvalue(write.region, start, start + size, |_| true));
        let points_to_region = |index: &usize| {
            let resolved = &self.instance.lvalues[*index];
            !resolved.has_moving_base && resolved.tags.contains(&write.region) && !resolved.tags.contains(&Tag::UNKNOWN)
        };
        // The pointer in the store's own address names the right object in every call.
        let get_cost = |index: &usize| {
            let is_base = matches!(self.scope.lvalues[*index].location, Location::Variable(id) if write.base_variables.contains(&id));
            (self.instance.lvalues[*index].tags.len(), !is_base)
        };
        let pointer = || (0..self.scope.lvalues.len()).filter(points_to_region).sorted_by_key(get_cost).next();
        let enclosing = || self.find_enclosing_lvalue(write.region, 0, 1, |kind| kind == LvalueKind::Other);
        let item = field.or_else(|| self.find_enclosing_array(write)).map(FrameItem::Lvalue);
        item.or_else(|| pointer().map(FrameItem::PointedObject))
            .or_else(|| enclosing().map(FrameItem::Lvalue))
            .ok_or_else(|| {
                format!(
                    "it writes to `{}`, to which nothing in scope refers",
                    self.translation.layout.get_region(write.region).name
                )
            })
    }
}
