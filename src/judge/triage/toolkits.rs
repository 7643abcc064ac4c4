//! Finds which toolkit releases have the fault.

use super::{Cell, Range, Request, Row, Table};
use crate::ptx::Arch;
use crate::support::cancel;
use crate::support::output::remark;
use crate::toolchain::toolkit::releases::{self, numbers};
use crate::toolchain::toolkit::{self, Toolkit};
use anyhow::Result;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// Each release's version and result, keyed by its version numbers.
type Results = BTreeMap<Vec<u32>, (String, Cell)>;

/// Tests the installed toolkits and, if asked, installs others to bisect the releases.
pub fn test_all(
    request: &Request,
    (own, arch): (&Toolkit, Option<Arch>),
    test: impl Fn(&Toolkit) -> Result<Cell> + Sync,
) -> Result<(Table, Range)> {
    let mut toolkits = vec![own.clone()];
    for other in toolkit::installed() {
        toolkits
            .extend(toolkits.iter().all(|known| known.version != other.version).then_some(other));
    }
    // An error in a toolkit that the user did not ask for must not cost them the report.
    let test = |toolkit: &Toolkit| {
        test(toolkit).or_else(|error| {
            cancel::check()?;
            anyhow::Ok(Cell::NotRun(error.to_string().lines().take(1).collect()))
        })
    };
    let entry = |toolkit: &Toolkit| {
        Ok((numbers(&toolkit.version), (toolkit.version.clone(), test(toolkit)?)))
    };
    let mut results: Results = toolkits.par_iter().map(entry).collect::<Result<_>>()?;
    let own = numbers(&own.version);
    if request.bisects_toolkits {
        let (mut older, mut newer): (Vec<_>, Vec<_>) =
            releases::available()?.into_iter().partition(|release| numbers(release) < own);
        older.retain(|release| {
            arch.is_none_or(|arch| numbers(release)[..] >= arch.first_release()[..])
        });
        older.reverse();
        newer.retain(|release| numbers(release) != own);
        for releases in [older, newer] {
            bisect(releases, &mut results, |release| {
                remark!("trying CUDA {release}");
                match releases::install(release) {
                    Ok(toolkit) => test(&toolkit),
                    Err(error) => {
                        cancel::check()?;
                        remark!("note: {error:#}");
                        Ok(Cell::NotRun("it could not be installed".into()))
                    }
                }
            })?;
        }
    }
    let rows = results.values().map(|(version, cell)| Row {
        what: version.clone(),
        cell: cell.clone(),
        note: String::new(),
    });
    Ok((Table::ordered("Toolkits", rows.collect()), range(&results, &own)))
}

/// Finds the nearest good release among `releases`, which are sorted by distance from a bad one.
fn bisect(
    mut releases: Vec<String>,
    results: &mut Results,
    test: impl Fn(&str) -> Result<Cell>,
) -> Result<()> {
    while !releases.is_empty() {
        let known = releases.iter().position(|release| results.contains_key(&numbers(release)));
        let at = known.unwrap_or(releases.len() / 2);
        if known.is_none() {
            results.insert(numbers(&releases[at]), (releases[at].clone(), test(&releases[at])?));
        }
        match results[&numbers(&releases[at])].1 {
            Cell::Right => releases.truncate(at),
            Cell::Wrong(_) => drop(releases.drain(..=at)),
            Cell::NotRun(_) => drop(releases.remove(at)),
        }
    }
    Ok(())
}

fn range(results: &Results, own: &[u32]) -> Range {
    let is_bad = |entry: &&(String, Cell)| matches!(entry.1, Cell::Wrong(_));
    let is_good = |entry: &&(String, Cell)| entry.1 == Cell::Right;
    let version = |entry: &(String, Cell)| entry.0.clone();
    let last_good = results.range(..own.to_vec()).rev().find(|(_, entry)| is_good(entry));
    Range {
        bad: results.values().filter(is_bad).map(version).collect(),
        good: results.values().filter(is_good).map(version).collect(),
        first_bad: last_good
            .and_then(|(good, _)| {
                results.range(good.clone()..).map(|(_, entry)| entry).find(is_bad)
            })
            .map(version),
        fixed: results.range(own.to_vec()..).map(|(_, entry)| entry).find(is_good).map(version),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bisection_finds_both_ends_of_the_bad_releases() {
        let test = |release: &str| {
            Ok(if (3..7).contains(&numbers(release)[1]) {
                Cell::Wrong(String::new())
            } else {
                Cell::Right
            })
        };
        let mut results = Results::from([(vec![13, 4], ("13.4".into(), test("13.4").unwrap()))]);
        bisect((0..4).rev().map(|minor| format!("13.{minor}")).collect(), &mut results, test)
            .unwrap();
        bisect((5..20).map(|minor| format!("13.{minor}")).collect(), &mut results, test).unwrap();
        let found = range(&results, &[13, 4]);
        assert_eq!(
            (found.first_bad.as_deref(), found.fixed.as_deref()),
            (Some("13.3"), Some("13.7"))
        );
        assert!(results.len() <= 8);
    }
}
