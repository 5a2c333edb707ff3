//! Hash-consing: interned values compare by pointer, so equality of large expression graphs takes constant time.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::{Rc, Weak};

use rustc_hash::{FxBuildHasher, FxHashMap};

pub struct Interned<K, D>(Rc<Entry<K, D>>);

/// A weak reference to an interned value.
pub struct WeakInterned<K, D>(Weak<Entry<K, D>>);

impl<K, D> Default for WeakInterned<K, D> {
    fn default() -> Self {
        Self(Weak::new())
    }
}

impl<K, D> WeakInterned<K, D> {
    pub fn from_interned(interned: &Interned<K, D>) -> Self {
        Self(Rc::downgrade(&interned.0))
    }

    pub fn upgrade_reference(&self) -> Option<Interned<K, D>> {
        self.0.upgrade().map(Interned)
    }
}

pub struct Entry<K, D> {
    pub kind: K,
    /// Data computed once from `kind`, at interning.
    pub derived: D,
    /// Structural hash of `kind`. It is independent of addresses, so ordering by it is deterministic.
    pub digest: u64,
}

impl<K, D> std::ops::Deref for Interned<K, D> {
    type Target = Entry<K, D>;
    fn deref(&self) -> &Entry<K, D> {
        &self.0
    }
}

impl<K, D> Clone for Interned<K, D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, D> PartialEq for Interned<K, D> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl<K, D> Eq for Interned<K, D> {}

impl<K, D> Hash for Interned<K, D> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

pub struct InternTable<K, D> {
    entries: FxHashMap<K, Interned<K, D>>,
    sweep_threshold: usize,
}

impl<K, D> Default for InternTable<K, D> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), sweep_threshold: 1 << 14 }
    }
}

impl<K: Hash + Eq + Clone, D> InternTable<K, D> {
    pub fn intern_value(&mut self, kind: K, derive: impl FnOnce(&K) -> D) -> Interned<K, D> {
        if let Some(existing) = self.entries.get(&kind) {
            return existing.clone();
        }
        if self.entries.len() >= self.sweep_threshold {
            self.entries.retain(|_, interned| Rc::strong_count(&interned.0) > 1);
            self.sweep_threshold = self.sweep_threshold.max(2 * self.entries.len());
        }
        let digest = FxBuildHasher.hash_one(&kind);
        let interned = Interned(Rc::new(Entry { derived: derive(&kind), kind: kind.clone(), digest }));
        self.entries.insert(kind, interned.clone());
        interned
    }
}
