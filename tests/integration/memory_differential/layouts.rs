//! Random structs and unions, whose sizes, offsets and bytes must be gcc's.

use std::fmt::Write;

use fastrand::Rng;
use itertools::Itertools;
use unloop::DataModel;

use super::execution::Comparison;
use crate::common::get_seed_range;

/// The integer types, each with its width in bits under ILP32.
const INTEGER_TYPES: [(&str, u32); 10] = [
    ("_Bool", 1),
    ("char", 8),
    ("unsigned char", 8),
    ("short", 16),
    ("unsigned short", 16),
    ("int", 32),
    ("unsigned", 32),
    ("unsigned long", 32),
    ("long long", 64),
    ("unsigned long long", 64),
];

struct RecordGenerator {
    random: Rng,
    member_count: usize,
    /// The designators of the members that `offsetof` accepts.
    addressable_members: Vec<String>,
    integer_members: Vec<String>,
}

impl RecordGenerator {
    fn generate_attributes(&mut self) -> String {
        let alignment = 1 << self.random.u32(..5);
        match self.random.u32(..14) {
            0 | 1 => " __attribute__((packed))".into(),
            2 => format!(" __attribute__((aligned({alignment})))"),
            3 => format!(" __attribute__((packed, aligned({alignment})))"),
            _ => String::new(),
        }
    }

    /// Returns the members of a struct or union whose designators start with `prefix`.
    fn generate_members(&mut self, prefix: &str, depth: u32) -> String {
        (0..self.random.usize(1..7)).map(|index| self.generate_member(prefix, depth, index == 0)).join(" ")
    }

    fn generate_member(&mut self, prefix: &str, depth: u32, needs_name: bool) -> String {
        self.member_count += 1;
        let name = format!("m{}", self.member_count);
        let (designator, attributes) = (format!("{prefix}{name}"), self.generate_attributes());
        let (ty, bits) = self.random.choice(INTEGER_TYPES).unwrap();
        let keyword = if self.random.u32(..3) == 0 { "union" } else { "struct" };
        match self.random.u32(..14) {
            0..=4 => {
                // Neither an access to a field of 33 to 63 bits nor `aligned` on a bit-field is modelled.
                let width = self.random.u32(1..=bits);
                self.integer_members.extend((width <= 32).then_some(designator));
                format!("{ty} {name} : {width}{};", if attributes.contains("aligned") { "" } else { &attributes })
            }
            5 if !needs_name => format!("{ty} : 0;"),
            6 if !needs_name => format!("{ty} : {};", self.random.u32(1..=bits)),
            7 if depth < 2 => format!("{keyword} {{ {} }}{attributes};", self.generate_members(prefix, depth + 1)),
            8 if depth < 2 => {
                let members = self.generate_members(&format!("{designator}."), depth + 1);
                self.addressable_members.push(designator);
                format!("{keyword} {{ {members} }}{attributes} {name};")
            }
            9 => {
                let length = self.random.usize(1..4);
                self.integer_members.push(format!("{designator}[{}]", length - 1));
                self.addressable_members.push(format!("{designator}[{}]", length - 1));
                format!("{ty} {name}[{length}]{attributes};")
            }
            10 => {
                self.addressable_members.push(designator);
                let ty = self.random.choice(["void *", "float", "double", "long double"]).unwrap();
                format!("{ty} {name}{attributes};")
            }
            _ => {
                self.integer_members.push(designator.clone());
                self.addressable_members.push(designator);
                format!("{ty} {name}{attributes};")
            }
        }
    }
}

fn generate_case(seed: u64) -> String {
    let (addressable_members, integer_members) = Default::default();
    let mut generator =
        RecordGenerator { random: Rng::with_seed(seed), member_count: 0, addressable_members, integer_members };
    let (mut members, attributes) = (generator.generate_members("", 0), generator.generate_attributes());
    let RecordGenerator { mut random, mut addressable_members, integer_members, .. } = generator;
    let keyword = if random.u32(..5) == 0 { "union" } else { "struct" };
    if keyword == "struct" && random.u32(..6) == 0 {
        members += &format!(" {} flexible[];", random.choice(INTEGER_TYPES).unwrap().0);
        addressable_members.push("flexible".into());
    }
    let mut text = format!("typedef {keyword} {{ {members} }}{attributes} record$;\n");
    if random.u32(..4) == 0 {
        text = format!("#pragma pack(push, {})\n{text}#pragma pack(pop)\n", 1 << random.u32(..4));
    }
    text += "struct outer$ { char first; record$ second; };\nstatic void run$(void) {\n  record$ record;\n";
    text += "  hash_value(sizeof record);\n  hash_value(offsetof(struct outer$, second));\n";
    for member in addressable_members {
        writeln!(text, "  hash_value(offsetof(record$, {member}));").unwrap();
    }
    text += "  memset(&record, 0, sizeof record);\n";
    for member in integer_members {
        writeln!(text, "  hash_value(record.{member} = {}u);\n  hash_value(record.{member});", random.u64(..)).unwrap();
    }
    format!("/* UNLOOP_FIRST_SEED={seed} */\n{text}  hash_bytes(&record, sizeof record);\n}}\n")
}

#[test]
fn random_records_have_the_layout_of_gcc() {
    let mut comparison = Comparison::default();
    for seeds in &get_seed_range(40).chunks(100) {
        let cases = seeds.map(generate_case).collect_vec();
        comparison.compare_cases(&cases, DataModel::Lp64);
        comparison.compare_cases(&cases, DataModel::Ilp32);
    }
    comparison.assert_agreement();
}
