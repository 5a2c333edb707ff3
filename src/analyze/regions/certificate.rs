//! Describes the scalar program to the kernel, as a simulation of the program with memory.
//!
//! The relation at a node is the meaning of each scalar variable, and the points-to facts that the translation relied on.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;

use super::builder::{HavocMeaning, Obligation};
use super::facts::{Facts, KnownValue};
use super::layout::{Cell, HeapSize, LastLoad, Layout, Origin, Owner, PointerVariables, Region, Scalar, Tag};
use super::translate::{Source, Translation};
use crate::analyze::tactic::SplittingTactic;
use crate::analyze::templates::{import_term, make_agreement, make_element, make_importer, make_variable};
use crate::ir::{Context, IntType, Liveness, LoopForest, Node, ObjectId, Storage, VarId};
use crate::kernel::{
    Argument, Certificate, Conjunct, Obligations, Observable, Position, Side, Simulation, Subject, View, Witness,
    check_certificates,
};
use crate::smt::plain::Term;

struct RelationBuilder<'a> {
    source: &'a Source<'a>,
    layout: &'a Layout,
    /// The conjuncts for a pointer that has one of some tags.
    pointer_relations: BTreeMap<(VarId, Vec<Tag>), Vec<Conjunct>>,
}

fn read_scalar(variable: VarId) -> Term {
    make_variable(Side::Target, variable)
}

fn make_tag(tag: Tag) -> Term {
    tag.as_u32().into()
}

/// Whether the kernel confirms the facts of `translation`, for a client that proves no check with them.
pub fn certify_facts(source: &Source, context: &Context, translation: &Translation) -> bool {
    let scalar_program = &translation.scalar_program;
    let order = LoopForest::new(&scalar_program.graph);
    let heads = order.nodes.iter().enumerate().filter(|(position, _)| order.get_loop_at(*position).is_some());
    let argument = Argument::Induction(heads.map(|(_, head)| (*head, Term::from_bool(true))).collect());
    let of_scalars = Certificate { unproved: scalar_program.list_checks().collect(), argument };
    let obligations = scalar_program.obligations.values().copied().chain(super::collect_checks(source)).collect();
    let subject = Subject { memory: Some(source.memory), ..Subject::from_program_start(context, source.graph) };
    let certificate = build_certificate(source, translation, vec![of_scalars], &obligations);
    check_certificates(&subject, &[certificate], &mut Obligations::new(&mut SplittingTactic { deadline: None })).is_ok()
}

/// Together, `of_scalars` prove each obligation of the scalar program that is not in `unproved`.
pub fn build_certificate(
    source: &Source,
    translation: &Translation,
    of_scalars: Vec<Certificate>,
    unproved: &BTreeSet<Obligation>,
) -> Certificate {
    let Translation { scalar_program, layout, facts, start_nodes, havoc_meanings } = translation;
    let live_variables = collect_live_variables(source);
    let mut builder = RelationBuilder { source, layout, pointer_relations: BTreeMap::new() };
    let regions = layout.find_regions(|_| true);
    let mut simulation = Simulation {
        program: scalar_program.program.clone(),
        graph: scalar_program.graph.clone(),
        certificates: of_scalars,
        objects: regions.iter().map(|tag| builder.get_object(*tag)).collect(),
        ..Simulation::default()
    };
    regions.iter().for_each(|tag| builder.add_region(*tag, &mut simulation));
    let make_witness = |(node, meaning): (Node, HavocMeaning)| Some((node, builder.make_witness(meaning, unproved)?));
    simulation.node_witnesses = havoc_meanings.clone().into_iter().filter_map(make_witness).collect();
    for (node, facts) in facts {
        let mut relation = builder.describe_facts(facts);
        for &variable in &live_variables[*node] {
            match layout.find_pointer_variables(variable) {
                Some(parts) => {
                    let pointer = [Observable::Object(variable), Observable::Variable(Side::Source, variable)];
                    relation.extend(builder.describe_pointer(parts, facts, || pointer.map(Observable::to_term)));
                }
                None if layout.program.get_variable(variable).ty == IntType::POINTER => {}
                None => relation.push(make_agreement(&simulation.program, variable)),
            }
        }
        for &tag in &regions {
            relation.extend(builder.describe_tag(layout.get_region(tag).live_tag, facts));
            for (cell, scalar) in &layout.get_region(tag).cells {
                let (Scalar::Pointer(parts), object) = (scalar, builder.get_object(tag)) else { continue };
                let read = |view| Observable::Contents(object, view).make_placeholder(&[cell.offset.into()]);
                relation.extend(
                    builder.describe_pointer(*parts, facts, || [View::PointerObject, View::PointerOffset].map(read)),
                );
            }
        }
        simulation.positions.insert(*node, Position { node: start_nodes[node], is_stuttering: false, relation });
    }
    let get_check = |obligation: &Obligation| {
        if let Obligation::Check(node, failure) = *obligation { Some((node, failure)) } else { None }
    };
    Certificate {
        unproved: unproved.iter().filter_map(get_check).collect(),
        argument: Argument::Simulation(simulation.into()),
    }
}

/// Returns the variables that are live or static at each node.
fn collect_live_variables(source: &Source) -> SecondaryMap<Node, Vec<VarId>> {
    let (program, graph) = (&source.memory.program, source.build_scope_graph());
    let (liveness, mut live_variables) = (Liveness::new(program, &graph), SecondaryMap::<Node, Vec<_>>::new());
    for id in program.variables.keys() {
        let is_static = matches!(program.get_variable(id).storage, Storage::Static { .. });
        // A static pointer that is never read still keeps an object reachable.
        if is_static && program.get_variable(id).ty == IntType::POINTER {
            graph.edges.keys().for_each(|node| live_variables[node].push(id));
        } else {
            liveness.visit_live_nodes(id, |node| live_variables[node].push(id));
        }
    }
    live_variables
}

impl RelationBuilder<'_> {
    /// `tag` must be exact.
    fn get_object(&self, tag: Tag) -> ObjectId {
        match tag {
            Tag::NULL => ObjectId::NULL,
            Tag::ABSOLUTE => ObjectId::ABSOLUTE,
            _ => match self.layout.get_region(tag).origin {
                Origin::Static(object) => object,
                Origin::Allocation(site, _) => self.source.memory.get_site_object(site),
            },
        }
    }

    fn get_size(&self, tag: Tag) -> Term {
        let static_size =
            self.source.get_static_object(self.layout.get_region(tag).origin).and_then(|object| object.size);
        static_size.map_or_else(|| Observable::Size(self.get_object(tag)).to_term(), Term::from)
    }

    fn read_integer(&self, tag: Tag, offset: Term, ty: IntType) -> Term {
        let view = View::Unsigned(ty.bits / 8);
        let bits = Observable::Contents(self.get_object(tag), view).make_placeholder(&[offset]);
        if ty.signed { bits.wrap_to_range(&ty.get_range()) } else { bits }
    }

    /// Adds what the variables of the region `tag` mean at every node, apart from its pointers.
    fn add_region(&self, tag: Tag, simulation: &mut Simulation) {
        let Region {
            origin, size, is_protected, live_tag, sentinel_offset, sentinel, cells, arrays, last_load, ..
        } = self.layout.get_region(tag);
        let object = self.get_object(tag);
        let mut definitions = Vec::new();
        if matches!(origin, Origin::Allocation(..)) {
            definitions
                .extend([(*size, self.get_size(tag)), (*is_protected, Observable::IsProtected(object).to_term())]);
        }
        for (Cell { offset, ty, .. }, scalar) in cells {
            if let Scalar::Integer(variable) = scalar {
                definitions.push((*variable, self.read_integer(tag, (*offset).into(), *ty)));
            }
        }
        for (variable, value) in definitions {
            simulation.relation.push(Conjunct::Definition(read_scalar(variable), value));
            simulation.variable_witnesses.insert(variable, value.into());
        }
        if self.layout.get_region(tag).has_sentinel_offset {
            let offset = read_scalar(*sentinel_offset);
            let has_sentinel = self.read_integer(tag, offset, IntType::BYTE).make_equal(sentinel.unwrap_or(0));
            simulation.relation.push(Conjunct::Formula(offset.make_equal(-1) | has_sentinel));
            simulation.variable_witnesses.insert(*sentinel_offset, Term::from(-1).into());
        }
        if let Some(LastLoad { offset, value }) = *last_load {
            let contents = self.read_integer(tag, read_scalar(offset), self.layout.program.get_variable(value).ty);
            let is_current = read_scalar(offset).make_equal(-1) | contents.make_equal(read_scalar(value));
            simulation.relation.push(Conjunct::Formula(is_current));
            simulation.variable_witnesses.insert(offset, Term::from(-1).into());
        }
        if self.layout.is_heap_region(tag) && !self.source.leak_failures.is_empty() {
            let is_dead = Observable::MayBeLive(object).to_term().make_equal(0);
            simulation.relation.push(Conjunct::Formula(is_dead | read_scalar(*live_tag).make_equal(make_tag(tag))));
        }
        for &array in arrays.values() {
            let (index, ty) = (Observable::Index.to_term(), self.layout.program.get_variable(array).ty);
            let element = self.read_integer(tag, index * (ty.bits / 8), ty);
            let is_in_bounds = index.make_at_least(0) & ((index + 1) * (ty.bits / 8)).make_at_most(self.get_size(tag));
            let is_equal = make_element(Side::Target, array, index).make_equal(element);
            simulation.relation.push(Conjunct::Formula(is_in_bounds.make_implication(is_equal)));
            simulation.variable_witnesses.insert(array, element.into());
        }
    }

    fn make_witness(&self, meaning: HavocMeaning, unproved: &BTreeSet<Obligation>) -> Option<Witness> {
        match meaning {
            HavocMeaning::Variable => None,
            HavocMeaning::Contents(tag, offset, ty) => {
                Some(self.read_integer(tag, import_term(Side::Target, &offset), ty).into())
            }
            HavocMeaning::Violation(_, obligation) if unproved.contains(&obligation) => None,
            HavocMeaning::Violation(condition, _) => {
                Some(make_importer(Side::Target).import_formula(&condition).to_indicator().into())
            }
            HavocMeaning::Expression(expr) => Some(Witness::Expression(expr)),
            HavocMeaning::Result(variable) => Some(make_variable(Side::Source, variable).into()),
        }
    }

    fn describe_facts(&self, facts: &Facts) -> Vec<Conjunct> {
        let mut relation = Vec::new();
        for (variable, congruence) in facts.iter_congruences() {
            let (value, residue) = (read_scalar(variable), Term::from(congruence.residue.clone()));
            relation.push(match congruence.modulus.is_zero() {
                true => Conjunct::Definition(value, residue),
                false => Conjunct::Formula(value.make_modulo(congruence.modulus.clone().into()).make_equal(residue)),
            });
        }
        for (variable, definition) in facts.iter_definitions() {
            let (value, definition) = (read_scalar(variable), import_term(Side::Target, definition));
            relation.push(match self.layout.get_owner(variable) {
                Owner::Variable(_) => Conjunct::Definition(value, definition),
                Owner::Region(_) | Owner::Operation => Conjunct::Formula(value.make_equal(definition)),
            });
        }
        for KnownValue { region, offset, size, value } in facts.iter_known_values() {
            let offset = import_term(Side::Target, offset);
            let contents = self.read_integer(*region, offset, self.layout.program.get_variable(*value).ty);
            let is_in_bounds = offset.make_at_least(0) & (offset + *size).make_at_most(self.get_size(*region));
            relation
                .extend([Conjunct::Formula(read_scalar(*value).make_equal(contents)), Conjunct::Formula(is_in_bounds)]);
        }
        relation
    }

    fn describe_tag(&mut self, tag_variable: VarId, facts: &Facts) -> Vec<Conjunct> {
        let tags = facts.get_variable_tags(tag_variable);
        self.pointer_relations
            .entry((tag_variable, tags.to_vec()))
            .or_insert_with(|| vec![make_tag_conjunct(tag_variable, &tags)])
            .clone()
    }

    /// `get_pointer` returns the placeholders of the object and the offset that `parts` represent.
    fn describe_pointer(
        &mut self,
        parts: PointerVariables,
        facts: &Facts,
        get_pointer: impl FnOnce() -> [Term; 2],
    ) -> Vec<Conjunct> {
        let key = (parts.tag, facts.get_variable_tags(parts.tag).to_vec());
        if !self.pointer_relations.contains_key(&key) {
            let relation = self.build_pointer_relation(parts, &key.1, get_pointer());
            self.pointer_relations.insert(key.clone(), relation);
        }
        self.pointer_relations[&key].clone()
    }

    fn build_pointer_relation(
        &self,
        parts: PointerVariables,
        tags: &[Tag],
        [object, offset]: [Term; 2],
    ) -> Vec<Conjunct> {
        let has_tag = |tag| Term::from_bool(tags.len() == 1) | read_scalar(parts.tag).make_equal(make_tag(tag));
        let get_id = |tag| Term::from(self.get_object(tag).as_u32());
        let mut relation = vec![make_tag_conjunct(parts.tag, tags)];
        for &tag in tags.iter().filter(|tag| tag.is_region()) {
            if let Region { heap_size: HeapSize::Constant(value), size, .. } = *self.layout.get_region(tag) {
                relation.push(Conjunct::Formula(has_tag(tag).make_implication(read_scalar(size).make_equal(value))));
            }
        }
        if tags.contains(&Tag::NULL) {
            relation
                .push(Conjunct::Formula(has_tag(Tag::NULL).make_implication(read_scalar(parts.offset).make_equal(0))));
        }
        if let [first, others @ ..] = tags
            && first.is_exact()
        {
            let selected =
                others.iter().fold(get_id(*first), |rest, tag| has_tag(*tag).select_term(get_id(*tag), rest));
            relation.extend([
                Conjunct::Definition(object, selected),
                Conjunct::Definition(offset, read_scalar(parts.offset)),
            ]);
            return relation;
        }
        for &tag in tags.iter().filter(|tag| **tag != Tag::UNKNOWN) {
            let meaning = match tag {
                Tag::INVALID => object.make_equal(ObjectId::INVALID.as_u32()) | object.make_equal(get_id(Tag::NULL)),
                _ => object.make_equal(get_id(tag)) & offset.make_equal(read_scalar(parts.offset)),
            };
            relation.push(Conjunct::Formula(has_tag(tag).make_implication(meaning)));
        }
        relation
    }
}

fn make_tag_conjunct(variable: VarId, tags: &[Tag]) -> Conjunct {
    match tags {
        [only] => Conjunct::Definition(read_scalar(variable), make_tag(*only)),
        _ => Conjunct::Formula(Term::make_disjunction(
            tags.iter().map(|tag| read_scalar(variable).make_equal(make_tag(*tag))),
        )),
    }
}
