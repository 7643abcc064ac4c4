//! What each form of instruction has been held to. `scripts/hold-simulator` writes the table.

/// A row is a form, and then the references with which runs that executed it have agreed.
const TABLE: &str = include_str!("held.tsv");

/// The simulator's rules do not ask for the architecture, so a form is held on all or on none.
pub fn is_held(form: &str) -> bool {
    TABLE.lines().filter_map(|row| row.split_once('\t')).any(|(held, _)| held == form)
}
