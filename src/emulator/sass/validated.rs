//! Which instruction variants have been validated, and against what. `scripts/validate-simulator`
//! writes the table.

/// Each row has a variant, and then the references that agreed with the runs that executed it.
const TABLE: &str = include_str!("validated.tsv");

/// The simulator's rules do not depend on the architecture, so a variant is validated on all or on
/// none.
pub fn is_validated(variant: &str) -> bool {
    TABLE.lines().filter_map(|row| row.split_once('\t')).any(|(validated, _)| validated == variant)
}
