//! Results that released versions stored. The folders in `tests/stored` are as those wrote them, less their plots and pages.

use crate::lab::{Lab, Row};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-1");

fn with_format_1() -> Lab {
    let lab = Lab::new();
    lab.sh(&format!("cp -r '{FORMAT_1}' was && cp -r was/* ."))
        .ends(0);
    lab
}

/// That release let an interval run past the values that its metric can have.
fn restore_impossible_ends(now: &mut Row, was: &Row) {
    for (column, limits) in [("ci95_low", ["0", "-100"]), ("ci95_high", ["100", "1"])] {
        if now
            .0
            .get(column)
            .is_some_and(|end| limits.contains(&end.as_str()))
        {
            assert!(
                (was.number("ci95_low")..=was.number("ci95_high")).contains(&now.number(column))
            );
            now.0.insert(column.into(), was.text(column).into());
        }
    }
}

#[test]
fn format_1_gives_every_cell_that_it_gave_and_is_left_as_it_is() {
    let lab = with_format_1();

    for (run, status, tables) in [
        ("game", 0, &["trials", "pairs", "summary"][..]),
        ("programs", 0, &["trials", "hosts", "summary"]),
        ("late", 3, &["trials", "hosts"]),
    ] {
        lab.sh(&format!("rm {run}/*.csv; laglab report {run}"))
            .ends(status);
        lab.sh(&format!("diff -r was/{run}/trials {run}/trials && cmp was/{run}/manifest.json {run}/manifest.json")).ends(0);

        for table in tables {
            let was = lab.all_rows(&format!("was/{run}/{table}.csv"));
            let mut now = lab.all_rows(&format!("{run}/{table}.csv"));
            for row in &mut now {
                row.0.retain(|column, _| was[0].0.contains_key(column));
            }
            for (now, was) in now.iter_mut().zip(&was) {
                restore_impossible_ends(now, was);
            }
            assert_eq!(now, was, "{run}/{table}.csv");
        }
    }

    assert!(lab.read("game/summary.json").contains("against"));
    assert!(lab.read("game/report.html").contains("data-replay"));
    assert!(lab.path("programs/plots/metric-1-lag_ms-cdf.svg").exists());
    let by_host = lab.all_rows("programs/host-summary.csv");
    assert_eq!(
        (by_host[0].text("host"), by_host[0].number("mean")),
        ("a", 26.5)
    );
}

#[test]
fn format_1_is_a_baseline_for_todays_runs() {
    let lab = with_format_1();

    lab.sh("laglab run game/manifest.json --out game-now")
        .ends(0);
    // The links' draws are not those of that release, so two repeats cannot settle the figures of loss.
    lab.sh("laglab compare game game-now")
        .says(" pass, 0 regressed");

    lab.sh("laglab run programs/manifest.json --set vars.lag=45 --set tolerance=200ms --out worse")
        .ends(0);
    lab.sh("laglab compare programs worse")
        .ends(1)
        .says("lag_ms on b");

    lab.sh("laglab trend game game-now programs worse").ends(0);
    assert!(
        lab.read("trend.html").contains("lag_ms")
            && lab.read("trend.html").contains("convergence_ms")
    );

    lab.sh("laglab run game/manifest.json --out game")
        .ends(2)
        .says("laglab's version");
    lab.sh("laglab report programs --out copy && laglab report copy")
        .ends(0);
}

#[test]
fn format_1_can_be_judged_by_another_tolerance() {
    let lab = with_format_1();

    lab.sh("laglab report late --tolerance 5ms").ends(0);
    let rows = lab.all_rows("late/trials.csv");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.text("valid"))),
        ["true", "false", "false"]
    );
    lab.sh("laglab report programs --tolerance 1us").ends(3);
}
