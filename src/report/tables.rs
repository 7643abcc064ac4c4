//! The experiments as a reader wants them: equal rows merged, and what was not run said once.

use crate::judge::diagnosis::{Cell, Row, Table};
use indexmap::IndexMap;
use serde::Serialize;

/// Of one table's rows that were not run, so many are named.
const MOST_NAMED: usize = 2;

#[derive(Serialize)]
pub struct Fold {
    title: &'static str,
    /// The whole table in a few words.
    pub gist: String,
    rows: Vec<Row>,
}

/// Rows with one result and one note.
type Group<'a> = Vec<&'a Row>;

fn verdict(row: &Row) -> &'static str {
    if row.cell == Cell::Right { "right" } else { "wrong" }
}

/// A note often begins with its row's own name.
fn note(row: &Row) -> &str {
    row.note.strip_prefix(&row.what).map_or(&row.note, str::trim_start)
}

fn names(rows: &[&Row]) -> String {
    Vec::from_iter(rows.iter().map(|row| &row.what[..])).join(", ")
}

fn range(rows: &[&Row]) -> String {
    match rows {
        [first, _, .., last] => format!("{} to {}", first.what, last.what),
        few => names(few),
    }
}

fn gist(table: &Table, rows: &[&Row]) -> String {
    let runs = Vec::from_iter(rows.chunk_by(|a, b| verdict(a) == verdict(b)));
    match &runs[..] {
        [[only]] => format!("{} with {}", verdict(only), only.what),
        [all @ [first, ..]] if table.is_ordered => {
            format!("{} with {}", verdict(first), range(all))
        }
        [[first, ..]] => format!("all {}", verdict(first)),
        [[.., _, last], [first, _, ..]] if table.is_ordered => {
            format!("{} up to {}, {} from {}", verdict(last), last.what, verdict(first), first.what)
        }
        _ if table.is_ordered => Vec::from_iter(
            runs.iter().map(|run| format!("{} with {}", verdict(run[0]), range(run))),
        )
        .join("; "),
        _ => {
            let right = Vec::from_iter(rows.iter().copied().filter(|row| row.cell == Cell::Right));
            format!("right with {}; wrong otherwise", names(&right))
        }
    }
}

/// `None` if nothing of it was run.
pub fn fold(table: &Table) -> Option<Fold> {
    let ran = Vec::from_iter(table.rows.iter().filter(|row| !matches!(row.cell, Cell::NotRun(_))));
    let mut groups: Vec<Group> = Vec::new();
    for &row in &ran {
        let nearest = if table.is_ordered { groups.len().saturating_sub(1) } else { 0 };
        match groups[nearest..]
            .iter_mut()
            .find(|it| it[0].cell == row.cell && note(it[0]) == note(row))
        {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    let merged = |group: &Group| Row {
        what: if table.is_ordered { range(group) } else { names(group) },
        cell: group[0].cell.clone(),
        note: note(group[0]).into(),
    };
    let rows = groups.iter().map(merged).collect();
    (!ran.is_empty()).then(|| Fold { title: table.title, gist: gist(table, &ran), rows })
}

/// All that was not run, by its reason. Empty if everything was.
pub fn left_out(tables: &[Table]) -> String {
    let mut by_reason = IndexMap::<&str, IndexMap<&str, Group>>::new();
    for table in tables {
        for row in &table.rows {
            if let Cell::NotRun(why) = &row.cell {
                by_reason.entry(why).or_default().entry(table.title).or_default().push(row);
            }
        }
    }
    let part = |(title, rows): (&&str, &Group)| match rows.len() {
        ..=MOST_NAMED => names(rows),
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
    fn equal_neighbours_make_a_range_and_the_rest_is_said_once() {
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
        let fold = fold(&table).unwrap();
        assert_eq!(fold.gist, "right up to sm_90, wrong from sm_100");
        let rows = Vec::from_iter(fold.rows.iter().map(|row| (&row.what[..], &row.note[..])));
        assert_eq!(rows, [("sm_75 to sm_90", "PTX"), ("sm_100, sm_120", "PTX")]);
        assert_eq!(left_out(&[table]), "sm_70 (too old)");
    }
}
