//! A comparison, for people and for CI systems.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::table::{Table, markdown_text};
use crate::analysis::Verdict;
use crate::analysis::compare::{Change, Comparison, Row};
use crate::text::printable;
use crate::units::{round, signed};

const HEADER: [&str; 8] = [
    "",
    "metric",
    "base",
    "new",
    "change (95%)",
    "effect size",
    "matters",
    "verdict",
];
const SHOWN_ROWS: usize = 60;

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Fail => "REGRESSION",
        other => super::tables::verdict_word(other),
    }
}

fn change_cells(change: &Change) -> [String; 5] {
    [
        round(change.base),
        round(change.new),
        format!(
            "{} ({} to {})",
            signed(change.new - change.base),
            signed(change.low),
            signed(change.high)
        ),
        change
            .effect_size
            .map(|d| format!("{d:.1}"))
            .unwrap_or_default(),
        round(change.matters),
    ]
}

fn cells(row: &Row) -> Vec<String> {
    let mut cells = vec![row.combination.clone(), row.figure()];
    cells.extend(row.change.as_ref().map(change_cells).unwrap_or_default());
    cells.push(match row.verdict {
        Verdict::Pass if row.change.as_ref().is_some_and(|it| it.improved) => "pass: better".into(),
        Verdict::Pass => word(row.verdict).into(),
        _ => format!("{}: {}", word(row.verdict), row.reason),
    });
    cells
}

/// The worst come first. Hosts and percentiles that pass are only counted.
pub fn table(comparison: &Comparison) -> Table {
    let is_shown = |row: &&Row| row.verdict != Verdict::Pass || !row.is_detail();
    let mut rows: Vec<_> = comparison.rows.iter().filter(is_shown).collect();
    rows.sort_by_key(|row| (row.verdict != Verdict::Fail, row.verdict == Verdict::Pass));
    Table::new(HEADER, rows.into_iter().map(cells))
}

pub fn conclusion(comparison: &Comparison) -> String {
    let count = |verdict| {
        comparison
            .rows
            .iter()
            .filter(|row| row.verdict == verdict)
            .count()
    };
    let mut words = format!(
        "{}: {} ({} pass, {} regressed, {} inconclusive)",
        comparison.name,
        word(comparison.verdict),
        count(Verdict::Pass),
        count(Verdict::Fail),
        count(Verdict::Inconclusive)
    );

    if let Some(repeats) = comparison.repeats_needed
        && comparison.verdict == Verdict::Inconclusive
    {
        words += &format!("; about {repeats} repeats of each would decide");
    }
    words
}

pub fn text(comparison: &Comparison) -> String {
    let mut lines: Vec<_> = comparison
        .differences
        .iter()
        .map(|it| format!("differs: {it}"))
        .collect();
    lines.push(table(comparison).cut(SHOWN_ROWS, "--json").text());
    lines.extend(comparison.caveats.iter().cloned());
    lines.push(conclusion(comparison));
    lines.join("\n")
}

pub fn markdown(comparison: &Comparison) -> String {
    let differences = comparison
        .differences
        .iter()
        .map(|it| format!("Differs: {it}"));
    let remarks: String = differences
        .chain(comparison.caveats.iter().cloned())
        .map(|remark| format!("- {}\n", markdown_text(&remark)))
        .collect();

    let title = markdown_text(&conclusion(comparison));
    format!("## {title}\n\n{remarks}\n{}", table(comparison).markdown())
}

/// A regression is a failure, and what is inconclusive an error, so that neither shows green.
pub fn junit(comparison: &Comparison) -> Result<String> {
    let case = |row: &Row| {
        let mut status = match row.verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        status
            .set_message(&row.reason)
            .set_description(cells(row).join("; "));

        let mut case = TestCase::new(row.figure(), status);
        case.set_classname(&row.combination);
        case
    };

    let remarks = [&comparison.differences[..], &comparison.caveats].concat();
    let mut suite = TestSuite::new(&comparison.name);
    suite
        .add_test_cases(comparison.rows.iter().map(case))
        .set_system_out(remarks.join("\n"));

    let xml = Report::new("laglab").add_test_suite(suite).to_string()?;
    Ok(printable(&xml))
}
