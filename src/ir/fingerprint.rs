//! Exact identifiers for the code that an opaque operation represents.

use std::any::Any;
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// Set in every interned fingerprint. Generated operations may use the smaller numbers without interning.
const INTERNED_BIT: u64 = 1 << 63;

thread_local! {
    static STRUCTURES: RefCell<FxHashMap<u64, Box<dyn Any>>> = RefCell::default();
}

/// Returns the fingerprint of `structure`. Within a thread, which a program cannot leave, two fingerprints are equal if
/// and only if their structures are. The search starts at the hash, so only a collision makes the result depend on
/// earlier calls.
pub fn intern_fingerprint<S: Hash + Eq + 'static>(structure: S) -> u64 {
    let mut fingerprint = FxBuildHasher.hash_one(&structure) | INTERNED_BIT;
    STRUCTURES.with_borrow_mut(|structures| {
        while let Some(existing) = structures.get(&fingerprint) {
            if existing.downcast_ref() == Some(&structure) {
                return fingerprint;
            }
            fingerprint = fingerprint.wrapping_add(1) | INTERNED_BIT;
        }
        structures.insert(fingerprint, Box::new(structure));
        fingerprint
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(PartialEq, Eq)]
    struct CollidingKey(u32);

    impl Hash for CollidingKey {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }

    #[test]
    fn structures_with_equal_hashes_have_distinct_fingerprints() {
        let [first, second, repeated] = [1, 2, 1].map(|value| intern_fingerprint(CollidingKey(value)));
        assert_ne!(first, second);
        assert_eq!(first, repeated);
        assert_ne!(intern_fingerprint(()), first);
    }
}
