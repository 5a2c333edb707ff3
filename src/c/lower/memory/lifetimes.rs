//! The lifetimes of automatic objects: each edge that enters a block allocates its objects, and each edge that leaves it
//! deallocates them. This covers `break`, `return` and jumps past a declaration alike.

use std::ops::Range;
use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use crate::c::lower::Lowerer;
use crate::c::lower::graph::EXIT;
use crate::ir::{AllocationKind, Edge, Expr, IntType, MemoryOp, Node, Op, Span, VarId};

struct LocalObject {
    address: VarId,
    size: Expr,
    name: Rc<str>,
    span: Span,
}

struct Block {
    nodes: Range<Node>,
    objects: Vec<LocalObject>,
}

/// The blocks of the function that is being lowered.
#[derive(Default)]
pub struct Lifetimes {
    open_blocks: Vec<Block>,
    /// The blocks that have objects, inner before outer.
    closed_blocks: Vec<Block>,
    /// For each enclosing statement, its temporary objects and the number of blocks that were open at its start.
    open_statements: Vec<(Vec<LocalObject>, usize)>,
    pub has_alloca: bool,
}

#[derive(Clone, Copy)]
pub enum Lifetime {
    Block,
    /// From the current node to the end of the block, for an object whose size is computed at its declaration.
    RestOfBlock,
    /// For a temporary object: the enclosing statement.
    Statement,
}

impl Lifetimes {
    pub fn open_statement(&mut self) {
        self.open_statements.push((Vec::new(), self.open_blocks.len()));
    }

    /// Ends the lifetimes of the temporaries of the statement that has `nodes`.
    pub fn close_statement(&mut self, nodes: Range<Node>) {
        let Some((objects, block_count)) = self.open_statements.pop() else { return };
        if self.open_blocks.len() > block_count {
            // Lifetimes must nest, and one that began in the statement extends beyond it.
            self.open_blocks[block_count.saturating_sub(1)].objects.extend(objects);
        } else if !objects.is_empty() {
            self.closed_blocks.push(Block { nodes, objects });
        }
    }
}

impl Lowerer<'_> {
    /// Runs `lower` in a block that ends the lifetimes of the objects that it declares.
    pub(in crate::c::lower) fn run_in_object_block<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        if !self.flags.models_memory() {
            return lower(self);
        }
        let outer_count = self.graph.lifetimes.open_blocks.len();
        self.open_block();
        let result = lower(self);
        let end = self.graph.emit_op(Op::Skip, self.statement_span);
        let Lifetimes { open_blocks, closed_blocks, .. } = &mut self.graph.lifetimes;
        let blocks = open_blocks.drain(outer_count..).rev().filter(|block| !block.objects.is_empty());
        closed_blocks.extend(blocks.map(|block| Block { nodes: block.nodes.start..end, ..block }));
        result
    }

    fn open_block(&mut self) {
        let start = self.graph.emit_op(Op::Skip, self.statement_span);
        self.graph.lifetimes.open_blocks.push(Block { nodes: start..start, objects: Vec::new() });
    }

    /// Returns the address of a new automatic object of `size` indeterminate bytes.
    pub(super) fn create_local_object(&mut self, name: Rc<str>, size: Expr, lifetime: Lifetime, span: Span) -> Expr {
        let address = self.create_temporary(IntType::POINTER);
        self.output.memory.local_addresses.insert(address);
        if matches!(lifetime, Lifetime::RestOfBlock) {
            self.open_block();
        }
        let Lifetimes { open_blocks, open_statements, .. } = &mut self.graph.lifetimes;
        let owner = match lifetime {
            Lifetime::Statement => open_statements.last_mut().map(|(objects, _)| objects),
            Lifetime::Block | Lifetime::RestOfBlock => open_blocks.last_mut().map(|block| &mut block.objects),
        };
        // An unevaluated operand has no owner.
        if let Some(objects) = owner {
            objects.push(LocalObject { address, size, name, span });
        }
        Expr::Variable(address, IntType::POINTER)
    }

    /// Inserts the allocations and deallocations into the finished graph of the current function.
    pub(in crate::c::lower) fn insert_lifetime_operations(&mut self) {
        let Lifetimes { closed_blocks: blocks, has_alloca, .. } = std::mem::take(&mut self.graph.lifetimes);
        if blocks.is_empty() && !has_alloca {
            return;
        }
        let (mut innermost, mut parents) = (SecondaryMap::<Node, Option<usize>>::new(), vec![None; blocks.len()]);
        for (index, block) in blocks.iter().enumerate().rev() {
            parents[index] = innermost[block.nodes.start];
            Node::iterate_range(block.nodes.clone()).for_each(|node| innermost[node] = Some(index));
        }
        // The objects that exist at `node` and not at `other`, in reverse order of declaration.
        let list_exclusive_objects = |node: Node, other: Node| -> Vec<&LocalObject> {
            let enclosing = std::iter::successors(innermost[node], |index| parents[*index]).map(|index| &blocks[index]);
            let exclusive = enclosing.take_while(|block| !block.nodes.contains(&other));
            exclusive.flat_map(|block| block.objects.iter().rev()).collect()
        };
        let edges = &mut self.graph.edges;
        for node in edges.keys() {
            for position in 0..edges[node].len() {
                let Edge { target, span, .. } = edges[node][position];
                let allocations = list_exclusive_objects(target, node).into_iter().map(|object| {
                    let (size, name) = (object.size.clone(), object.name.clone());
                    (
                        MemoryOp::Allocate { target: object.address, size, kind: AllocationKind::Local, name },
                        object.span,
                    )
                });
                let release = (has_alloca && target == EXIT).then_some((MemoryOp::ReleaseAllocas, span));
                let deallocations = list_exclusive_objects(node, target).into_iter().rev().map(|object| {
                    (MemoryOp::Deallocate { pointer: Expr::Variable(object.address, IntType::POINTER) }, span)
                });
                // The chain is built from its last operation to its first.
                let first = allocations.chain(release).chain(deallocations).fold(target, |target, (op, span)| {
                    edges.push(vec![Edge { op: Op::Memory(Rc::new(op)), target, span }])
                });
                edges[node][position].target = first;
            }
        }
    }
}
