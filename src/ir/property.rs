//! Failure kinds, and the properties that select which of them are checked.

/// Something that a verifier reports. The first three are the user's checks, the next four are CBMC's optional
/// checks, and the rest is undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Failure {
    ErrorCall,
    ErrorLabel,
    Assertion,
    UnsignedOverflow,
    Conversion,
    PointerOverflow,
    MemoryLeak,
    Overflow,
    DivisionByZero,
    BadShift,
    BadAccess,
    /// A `free` or `realloc` of a pointer that is neither null nor the start of a live heap object.
    InvalidFree,
    /// A subtraction or an ordering of pointers that are not within one live object.
    BadPointerRelation,
    /// A heap object to which no pointer remains. Only `Property::ValidMemsafety` checks it.
    LostMemory,
}

impl Failure {
    pub fn is_user_check(self) -> bool {
        self <= Self::Assertion
    }

    /// Whether a program has it only if the user has enabled its check. It then counts under every property.
    pub fn is_optional_check(self) -> bool {
        !self.is_user_check() && !self.is_undefined_behaviour()
    }

    pub fn is_undefined_behaviour(self) -> bool {
        self >= Self::Overflow
    }
}

/// The property to verify, which every rewrite must preserve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Property {
    /// Every `Failure` kind, in a translation unit that may be linked with others.
    #[default]
    All,
    /// Error calls, `ERROR:` labels and assertions, in a whole program.
    Assertions,
    UnreachCall,
    NoOverflow,
    ValidMemsafety,
    ValidMemcleanup,
    Termination,
}

impl Property {
    /// True if this property checks `failure`. Unchecked undefined behaviour is assumed not to occur.
    pub fn observes(self, failure: Failure) -> bool {
        match self {
            _ if failure.is_optional_check() => true,
            _ if failure == Failure::LostMemory => self == Self::ValidMemsafety,
            Self::All | Self::Termination | Self::ValidMemcleanup => true,
            Self::Assertions => !failure.is_undefined_behaviour(),
            Self::UnreachCall => failure == Failure::ErrorCall,
            Self::NoOverflow => failure == Failure::Overflow,
            Self::ValidMemsafety => matches!(failure, Failure::BadAccess | Failure::InvalidFree),
        }
    }

    /// True if an execution with `failure` violates this property. A rewrite for `ValidMemcleanup` preserves every failure,
    /// but only a leak violates it.
    pub fn is_violated_by(self, failure: Failure) -> bool {
        self.observes(failure) && (self != Self::ValidMemcleanup || failure.is_optional_check())
    }

    /// True if only a program with modelled memory can decide this property.
    pub fn is_about_memory(self) -> bool {
        matches!(self, Self::ValidMemsafety | Self::ValidMemcleanup)
    }

    /// True if SV-COMP defines this property, so that the competition's conventions apply.
    pub fn is_sv_comp(self) -> bool {
        !matches!(self, Self::All | Self::Assertions)
    }

    /// Returns the smallest property that checks assertions in addition to the failures that `self` checks.
    pub fn add_assertions(self) -> Self {
        match self {
            Self::UnreachCall => Self::Assertions,
            Self::NoOverflow | Self::ValidMemsafety => Self::All,
            Self::All | Self::Assertions | Self::Termination | Self::ValidMemcleanup => self,
        }
    }

    /// True if only one `Failure` kind is checked, so that the execution after the first failure is irrelevant.
    pub fn has_one_failure(self) -> bool {
        matches!(self, Self::UnreachCall | Self::NoOverflow)
    }

    /// True if the input file is treated as the whole program, starting at its entry function.
    pub fn is_whole_program(self) -> bool {
        self != Self::All
    }

    /// True if a rewrite may terminate an execution with `abort()` when another execution subsumes it.
    pub fn allows_stopping(self) -> bool {
        !matches!(self, Self::Termination | Self::ValidMemcleanup)
    }
}
