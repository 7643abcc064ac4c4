//! Condenses the tables of experiments for the report: merges rows with equal results, and lists
//! the experiments that were not run in one sentence.

use crate::judge::diagnosis::{Cell, Row, Table};
use indexmap::IndexMap;
use serde::Serialize;

/// If more rows of one table were not run, they are counted and not named.
const MAX_NAMED_ROWS: usize = 2;

#[derive(Serialize)]
pub struct CondensedTable {
    title: &'static str,
    /// The whole table in a few words.
    pub summary: String,
    rows: Vec<Row>,
}

/// Rows with the same result and the same note.
type RowGroup<'a> = Vec<&'a Row>;

fn outcome(row: &Row) -> &'static str {
    if row.cell == Cell::Right { "right" } else { "wrong" }
}

/// A row's note, without the row's name, with which notes often begin.
fn note(row: &Row) -> &str {
    row.note.strip_prefix(&row.what).map_or(&row.note, str::trim_start)
}

fn names(rows: &[&Row]) -> String {
    Vec::from_iter(rows.iter().map(|row| &row.what[..])).join(", ")
}

/// Names three or more consecutive rows as "first to last".
fn range(rows: &[&Row]) -> String {
    match rows {
        [first, _, .., last] => format!("{} to {}", first.what, last.what),
        few => names(few),
    }
}

fn summary(table: &Table, rows: &[&Row]) -> String {
    let runs = Vec::from_iter(rows.chunk_by(|a, b| outcome(a) == outcome(b)));
    match &runs[..] {
        [[only]] => format!("{} with {}", outcome(only), only.what),
        [all @ [first, ..]] if table.is_ordered => {
            format!("{} with {}", outcome(first), range(all))
        }
        [[first, ..]] => format!("all {}", outcome(first)),
        [[.., _, last], [first, _, ..]] if table.is_ordered => {
            format!("{} up to {}, {} from {}", outcome(last), last.what, outcome(first), first.what)
        }
        _ if table.is_ordered => Vec::from_iter(
            runs.iter().map(|run| format!("{} with {}", outcome(run[0]), range(run))),
        )
        .join("; "),
        _ => {
            let right = Vec::from_iter(rows.iter().copied().filter(|row| row.cell == Cell::Right));
            format!("right with {}; wrong otherwise", names(&right))
        }
    }
}

/// Returns `None` if none of the table's experiments was run.
pub fn condense(table: &Table) -> Option<CondensedTable> {
    let ran = Vec::from_iter(table.rows.iter().filter(|row| !matches!(row.cell, Cell::NotRun(_))));
    if ran.is_empty() {
        return None;
    }
    let mut groups: Vec<RowGroup> = Vec::new();
    for &row in &ran {
        // In an ordered table, only neighbouring rows are merged.
        let first_candidate = if table.is_ordered { groups.len().saturating_sub(1) } else { 0 };
        match groups[first_candidate..]
            .iter_mut()
            .find(|it| it[0].cell == row.cell && note(it[0]) == note(row))
        {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    let merged = |group: &RowGroup| Row {
        what: if table.is_ordered { range(group) } else { names(group) },
        cell: group[0].cell.clone(),
        note: note(group[0]).into(),
    };
    let rows = groups.iter().map(merged).collect();
    Some(CondensedTable { title: table.title, summary: summary(table, &ran), rows })
}

/// Lists the experiments that were not run, grouped by reason. Empty if all were run.
pub fn not_run(tables: &[Table]) -> String {
    let mut by_reason = IndexMap::<&str, IndexMap<&str, RowGroup>>::new();
    for table in tables {
        for row in &table.rows {
            if let Cell::NotRun(why) = &row.cell {
                by_reason.entry(why).or_default().entry(table.title).or_default().push(row);
            }
        }
    }
    let part = |(title, rows): (&&str, &RowGroup)| match rows.len() {
        ..=MAX_NAMED_ROWS => names(rows),
        count => format!("{count} of the {}", title.to_lowercase()),
    };
    let parts = by_reason.iter().map(|(why, tables)| {
        format!("{} ({why})", Vec::from_iter(tables.iter().map(part)).join(", "))
    });
    Vec::from_iter(parts).join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_neighbours_become_a_range_and_skipped_rows_are_listed() {
        let row = |number: u32| Row {
            what: format!("sm_{number}"),
            cell: match number {
                ..=70 => Cell::NotRun("too old".into()),
                71..=90 => Cell::Right,
                _ => Cell::Wrong("1, not 2".into()),
            },
            note: format!("sm_{number} PTX"),
        };
        let table = Table::ordered("Targets", [70, 75, 80, 90, 100, 120].map(row).into());
        let condensed = condense(&table).unwrap();
        assert_eq!(condensed.summary, "right up to sm_90, wrong from sm_100");
        let rows = Vec::from_iter(condensed.rows.iter().map(|row| (&row.what[..], &row.note[..])));
        assert_eq!(rows, [("sm_75 to sm_90", "PTX"), ("sm_100, sm_120", "PTX")]);
        assert_eq!(not_run(&[table]), "sm_70 (too old)");
    }
}
