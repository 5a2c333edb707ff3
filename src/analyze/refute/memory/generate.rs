//! Random plans and mutations, biased toward the constants with which the program compares its inputs.

use fastrand::Rng;

use super::plan::{Pattern, Plan, Stream};
use crate::analyze::refute::{InputStrategy, ValuePool};
use crate::ir::IntType;
use crate::ir::machine::{Code, InputKind, InputRequest};

const MAX_DICTIONARY_SIZE: usize = 256;
/// A larger constant is a limit that no execution reaches by iterating.
pub const MAX_REACHABLE_SIZE: i128 = 1 << 17;

pub struct PlanGenerator {
    pub pool: ValuePool,
    /// The constants that traced executions have compared with scalar inputs.
    scalar_constants: Vec<i128>,
    /// The constants that traced executions have compared with indeterminate memory.
    memory_constants: Vec<i128>,
}

fn choose_element<T: Copy>(elements: &[T], rng: &mut Rng) -> T {
    elements[rng.u32(..elements.len() as u32) as usize]
}

impl PlanGenerator {
    pub fn new(code: &Code) -> Self {
        let pool = ValuePool::from_operations(code.instructions.values().filter_map(|instruction| instruction.op));
        Self { pool, scalar_constants: vec![0], memory_constants: vec![0] }
    }

    pub fn add_compared_constant(&mut self, value: i128, is_memory: bool) {
        let constants = if is_memory { &mut self.memory_constants } else { &mut self.scalar_constants };
        if constants.len() < MAX_DICTIONARY_SIZE && !constants.contains(&value) {
            constants.push(value);
        }
    }

    fn sample_scalar(&self, ty: IntType, rng: &mut Rng) -> i128 {
        // The greater of two constants is more often a threshold than a loop counter.
        let constants = [(); 2].map(|()| choose_element(&self.scalar_constants, rng));
        let threshold = constants.into_iter().filter(|value| *value <= MAX_REACHABLE_SIZE).max().unwrap_or(0);
        match rng.u8(..12) {
            0..2 => rng.i128(0..5),
            2 => rng.i128(0..40),
            3 => rng.i128(0..600),
            4..6 => constants[0] + rng.i128(-1..=1),
            6..8 => threshold + rng.i128(1..=8),
            8 => threshold * rng.i128(2..=3) + rng.i128(0..8),
            _ => self.pool.sample_value(ty, rng),
        }
    }

    fn sample_byte(&self, rng: &mut Rng) -> i128 {
        match rng.u8(..10) {
            0..5 => choose_element(&self.memory_constants, rng),
            5 => choose_element(&self.memory_constants, rng) + rng.i128(-1..=1),
            6 => choose_element(b"Aa01 \x01\xff", rng).into(),
            7 => rng.i128(32..127),
            _ => rng.i128(0..256),
        }
    }

    fn sample_scalar_pattern(&self, ty: IntType, rng: &mut Rng) -> Pattern {
        match rng.u8(..4) {
            0 => Pattern::Random(self.pool.sample_strategy(ty, rng)),
            _ => Pattern::from_constant(self.sample_scalar(ty, rng)),
        }
    }

    fn sample_memory_pattern(&self, rng: &mut Rng) -> Pattern {
        let sample_bytes = |count: u8, rng: &mut Rng| (0..count).map(|_| self.sample_byte(rng)).collect();
        match rng.u8(..12) {
            0..6 => Pattern::from_constant(self.sample_byte(rng)),
            6..8 => Pattern::Periodic(sample_bytes(rng.u8(2..=5), rng)),
            8..10 => Pattern::Choice(sample_bytes(rng.u8(2..=8), rng)),
            10 => Pattern::Random(InputStrategy::Uniform(rng.i128(0..=1), 255)),
            _ => Pattern::Random(InputStrategy::Uniform(0, rng.i128(1..8))),
        }
    }

    /// Creates the stream that `plan` lacks for `request`.
    pub fn create_stream(&self, plan: &Plan, request: &InputRequest, is_allocation_failure: bool, seed: u64) -> Stream {
        let (mut rng, is_memory) = (Rng::with_seed(seed), matches!(request.kind, InputKind::Memory { .. }));
        let pattern = match (is_memory, &plan.default_scalar_pattern, &plan.default_memory_pattern) {
            _ if is_allocation_failure => Pattern::from_constant(0),
            (false, Some(pattern), _) | (true, _, Some(pattern)) => pattern.clone(),
            (false, None, _) => self.sample_scalar_pattern(request.ty, &mut rng),
            (true, _, None) => self.sample_memory_pattern(&mut rng),
        };
        let (overrides, usage) = Default::default();
        Stream { pattern, seed, overrides, is_memory, is_bytewise: is_memory, ty: request.ty, usage }
    }

    pub fn generate_plan(&self, rng: &mut Rng) -> Plan {
        let default_scalar_pattern = rng.bool().then(|| Pattern::from_constant(self.sample_scalar(IntType::INT, rng)));
        let default_memory_pattern = rng.bool().then(|| self.sample_memory_pattern(rng));
        Plan { streams: Default::default(), seed: rng.u64(..), default_scalar_pattern, default_memory_pattern }
    }

    /// Changes a few streams of `parent`, possibly to those of `donor`.
    pub fn mutate_plan(&self, parent: &Plan, donor: &Plan, rng: &mut Rng) -> Plan {
        let mut plan = Plan { seed: rng.u64(..), ..parent.clone() };
        let sites: Vec<_> = plan.streams.keys().copied().collect();
        for _ in 0..if sites.is_empty() { 0 } else { 1 + rng.u8(..3).min(rng.u8(..3)) } {
            let site = choose_element(&sites, rng);
            let mut stream = plan.streams[&site].clone();
            let is_peer = |other: &&Stream| other.is_memory == stream.is_memory && other.ty != IntType::BOOL;
            let peers: Vec<_> = plan.streams.values().filter(is_peer).collect();
            let peer = if peers.is_empty() { stream.clone() } else { choose_element(&peers, rng).clone() };
            let previous_value = stream.usage.first_value;
            match donor.streams.get(&site) {
                Some(donated) if rng.u8(..6) == 0 => stream = donated.clone(),
                _ if stream.is_memory => self.mutate_memory_stream(&mut stream, peer, rng),
                _ => self.mutate_scalar_stream(&mut stream, &peer, rng),
            }
            // Equal sizes, and equal buffers, often have to change together.
            if rng.u8(..3) == 0 {
                let is_equal = |other: &&mut Stream| {
                    other.is_memory == stream.is_memory
                        && other.ty != IntType::BOOL
                        && (other.is_memory || other.usage.first_value == previous_value)
                };
                for other in plan.streams.values_mut().filter(is_equal) {
                    *other = Stream { ty: other.ty, usage: other.usage, ..stream.clone() };
                }
            }
            plan.streams.insert(site, stream);
        }
        plan
    }

    fn mutate_scalar_stream(&self, stream: &mut Stream, peer: &Stream, rng: &mut Rng) {
        let (value, peer_value) = (stream.usage.first_value, peer.usage.first_value);
        if stream.usage.read_count > 1 && rng.bool() {
            stream.seed = rng.u64(..);
            return match rng.bool() {
                true => stream.set_pattern(Pattern::Random(self.pool.sample_strategy(stream.ty, rng))),
                false => {
                    _ = stream.overrides.insert(rng.u64(..stream.usage.read_count), self.sample_scalar(stream.ty, rng))
                }
            };
        }
        stream.set_pattern(Pattern::from_constant(match rng.u8(..12) {
            _ if stream.ty == IntType::BOOL => (value == 0).into(),
            0..2 => value + rng.i128(-2..=2),
            2 => value + rng.i128(-16..=16),
            3 => value * 2 + rng.i128(0..=1),
            4 => value / 2,
            5..7 => peer_value + rng.i128(-1..=1),
            7 => peer_value * rng.i128(1..=4) / rng.i128(1..=4) + rng.i128(-1..=1),
            _ => self.sample_scalar(stream.ty, rng),
        }));
    }

    fn mutate_memory_stream(&self, stream: &mut Stream, peer: Stream, rng: &mut Rng) {
        let last_index = stream.usage.last_index;
        match rng.u8(..10) {
            0 => *stream = Stream { ty: stream.ty, usage: stream.usage, ..peer },
            1 => _ = stream.overrides.insert(last_index, self.sample_byte(rng)),
            2..4 => {
                let index = last_index.saturating_sub(rng.u64(..stream.usage.read_count.max(1)));
                stream.overrides.insert(index, self.sample_byte(rng));
            }
            _ => {
                (stream.seed, stream.is_bytewise) = (rng.u64(..), stream.ty.bits == 8 || rng.u8(..3) == 0);
                stream.set_pattern(match stream.is_bytewise || rng.bool() {
                    true => self.sample_memory_pattern(rng),
                    false => self.sample_scalar_pattern(stream.ty, rng),
                });
            }
        }
    }
}
