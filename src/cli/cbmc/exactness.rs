//! Reports the constructs that CBMC does not model exactly.

use super::locations::Locations;
use crate::c::exactness::{Approximation, CbmcProgram, Impact};
use crate::cli::diagnostics::Result;

pub fn describe_approximation(cause: &str, location: &str) -> String {
    format!("CBMC does not model this exactly, at {location}: {cause}")
}

/// Fails with the first approximation in `program` that has `impact`.
pub fn require_exact_model(program: &CbmcProgram, locations: &Locations, impact: Impact) -> Result<()> {
    match program.approximations.iter().find(|approximation| approximation.impact == impact) {
        Some(Approximation { cause, location, .. }) => {
            Err(describe_approximation(cause, &locations.format_source_location(location)).into())
        }
        None => Ok(()),
    }
}
