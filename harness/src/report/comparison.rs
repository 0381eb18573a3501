//! A comparison, for people and for CI systems.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::table::{Table, markdown_text};
use crate::analysis::Verdict;
use crate::analysis::compare::{Comparison, Row};
use crate::analysis::stats::round;
use crate::text::printable;

fn word(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Fail {
        "REGRESSION"
    } else {
        super::tables::verdict_word(verdict)
    }
}

fn cells(row: &Row) -> Vec<String> {
    let figures = row.change.as_ref().map_or_else(Default::default, |it| {
        let signed = |value: f64| {
            format!(
                "{}{}",
                if value > 0.0 { "+" } else { "" },
                round((value * 1e6).round() / 1e6)
            )
        };
        let change = format!(
            "{} ({} to {})",
            signed(it.new - it.base),
            signed(it.low),
            signed(it.high)
        );
        [
            round(it.base),
            round(it.new),
            change,
            it.effect_size
                .map(|d| format!("{d:.1}"))
                .unwrap_or_default(),
            round(it.matters),
        ]
    });
    let verdict = if row.verdict == Verdict::Pass {
        word(row.verdict).into()
    } else {
        format!("{}: {}", word(row.verdict), row.reason)
    };
    [row.combination.clone(), row.metric.clone()]
        .into_iter()
        .chain(figures)
        .chain([verdict])
        .collect()
}

fn table(comparison: &Comparison) -> Table {
    let mut rows: Vec<_> = comparison.rows.iter().collect();
    rows.sort_by_key(|row| (row.verdict != Verdict::Fail, row.verdict == Verdict::Pass));
    Table::new(
        [
            "",
            "metric",
            "base",
            "new",
            "change (95%)",
            "effect size",
            "matters",
            "verdict",
        ],
        rows.into_iter().map(cells),
    )
}

fn conclusion(comparison: &Comparison) -> String {
    let count = |verdict| {
        comparison
            .rows
            .iter()
            .filter(|row| row.verdict == verdict)
            .count()
    };
    let (passed, regressed, open) = (
        count(Verdict::Pass),
        count(Verdict::Fail),
        count(Verdict::Inconclusive),
    );
    format!(
        "{}: {} ({passed} pass, {regressed} regressed, {open} inconclusive)",
        comparison.name,
        word(comparison.verdict)
    )
}

pub fn text(comparison: &Comparison) -> String {
    let differences: String = comparison
        .differences
        .iter()
        .map(|it| format!("differs: {it}\n"))
        .collect();
    format!(
        "{}{}\n{}",
        printable(&differences),
        table(comparison).cut(60, "--json").text(),
        printable(&conclusion(comparison))
    )
}

pub fn markdown(comparison: &Comparison) -> String {
    let differences: String = comparison
        .differences
        .iter()
        .map(|it| format!("- Differs: {}\n", markdown_text(it)))
        .collect();
    format!(
        "## {}\n\n{differences}\n{}",
        markdown_text(&conclusion(comparison)),
        table(comparison).markdown()
    )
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
        let mut case = TestCase::new(&row.metric, status);
        case.set_classname(&row.combination);
        case
    };
    let (mut report, mut suite) = (Report::new("laglab"), TestSuite::new(&comparison.name));
    suite
        .add_test_cases(comparison.rows.iter().map(case))
        .set_system_out(comparison.differences.join("\n"));
    Ok(printable(&report.add_test_suite(suite).to_string()?))
}
