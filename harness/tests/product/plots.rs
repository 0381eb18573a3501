//! The plotted series against the tables.

use std::collections::BTreeMap;

use crate::lab::{Lab, Row, Rows, near};
use crate::random_runs::{RandomRun, margin, mean};

const DEADLINE_MS: f64 = 100.0;

/// The points of one series in one panel.
struct Plotted {
    /// Its panel's heading and its label.
    words: String,
    points: Vec<Row>,
}

fn plotted(lab: &Lab, figure: &str) -> Vec<Plotted> {
    let mut by_words = BTreeMap::<_, Vec<_>>::new();
    for point in lab.all_rows(&format!("out/plots/{figure}.csv")) {
        let words = format!("{}, {}", point.text("panel"), point.text("series"));
        by_words.entry(words).or_default().push(point);
    }
    by_words
        .into_iter()
        .map(|(words, points)| Plotted { words, points })
        .collect()
}

/// The combinations that some words could mean, read as a person would.
fn meant_by(run: &RandomRun, words: &str) -> Vec<Row> {
    let words = regex::Regex::new(r"\(.*?\)")
        .unwrap()
        .replace_all(words, "");
    let words = Vec::from_iter(words.split([' ', ',']));
    let is_named = |level: &str| words.contains(&level) || words.contains(&&*format!("{level}ms"));

    let mut combinations = run.combinations();
    for factor in &run.factors {
        let is_told = run
            .trials
            .texts(factor)
            .iter()
            .any(|it| !it.is_empty() && is_named(it));
        combinations
            .retain(|it| !is_told || is_named(it.text(factor)) || it.text(factor).is_empty());
    }
    combinations
}

#[track_caller]
fn the_one_meant_by(run: &RandomRun, words: &str) -> Row {
    let mut meant = meant_by(run, words);
    assert_eq!(meant.len(), 1, "{words}");
    meant.remove(0)
}

fn check_means(run: &RandomRun, figure: &str, metric: &str) {
    let unit = if figure.ends_with("loss") { "%" } else { "ms" };
    for Plotted { words, points } in plotted(&run.lab, figure) {
        for point in points {
            let x = point.text("x");
            let unit = if x.parse::<f64>().is_ok() { unit } else { "" };
            let values = run.values(
                &the_one_meant_by(run, &format!("{words}, {x}{unit}")),
                metric,
            );
            near(point.number("y"), mean(&values), 1e-4);

            if values.len() > 1 {
                let is_share = metric.ends_with("late_pct");
                let least = if metric.starts_with("overhead") {
                    -100.0
                } else {
                    0.0
                };
                let most = if is_share { 100.0 } else { f64::INFINITY };
                near(
                    point.number("ci95_low"),
                    (mean(&values) - margin(&values)).max(least),
                    1e-3,
                );
                near(
                    point.number("ci95_high"),
                    (mean(&values) + margin(&values)).min(most),
                    1e-3,
                );
            }
        }
    }
}

/// A pooled mean lies among those of its trials, and is the trial's own if there is one.
fn check_over_time(run: &RandomRun, figure: &str, subject: &str, metric: &str) {
    let table = run
        .lab
        .rows("out/series.csv")
        .with("subject", subject)
        .with("metric", metric);
    let series = plotted(&run.lab, figure);
    let shown = Vec::from_iter(series.iter().map(|it| the_one_meant_by(run, &it.words)));
    assert!(
        run.combinations().iter().all(|it| shown.contains(it)),
        "{figure}"
    );

    for Plotted { words, points } in series {
        let steps = run.like(&table, &the_one_meant_by(run, &words));
        for point in points {
            let is_now = |it: &&Row| {
                (it.number("time_s") + it.number("step_s") / 2.0 - point.number("x")).abs() < 1e-6
            };
            let values = Vec::from_iter(steps.0.iter().filter(is_now).map(|it| it.number("value")));
            let y = point.number("y");
            assert!(
                values.iter().any(|it| *it <= y + 1e-3) && values.iter().any(|it| *it >= y - 1e-3),
                "{words}"
            );
        }
    }
}

fn check_cumulative(run: &RandomRun, figure: &str, late_column: &str) {
    for Plotted { words, points } in plotted(&run.lab, figure) {
        let in_time = points.iter().rfind(|it| it.number("x") < DEADLINE_MS);
        let late_pct = mean(&run.values(&the_one_meant_by(run, &words), late_column));
        // The curve leaves out the slowest half percent, and points that would not show.
        near(
            in_time.map_or(0.0, |it| it.number("y")),
            100.0 - late_pct,
            1.0,
        );
    }
}

fn check_histogram(run: &RandomRun, figure: &str, median_column: &str) {
    for Plotted { words, points } in plotted(&run.lab, figure) {
        let medians = run.values(&the_one_meant_by(run, &words), median_column);
        let share = |bars: &[Row]| bars.iter().map(|it| it.number("y")).sum::<f64>();
        near(share(&points), 100.0, 1e-3);

        if let [median] = *medians {
            let reached = points.partition_point(|bar| bar.number("x") <= median);
            assert!(
                share(&points[..reached - 1]) <= 50.01 && share(&points[..reached]) >= 49.99,
                "{words}"
            );
        }
    }
}

#[test]
fn every_series_of_a_game_is_in_the_tables() {
    let mut figures_of_means = 0;
    for run in (100..112).map(RandomRun::new) {
        for file in std::fs::read_dir(run.lab.path("out/plots")).unwrap() {
            let file = file.unwrap().file_name().into_string().unwrap();
            if let Some(figure) = file.strip_suffix(".csv")
                && let Some((metric, _)) = figure.split_once("-by-")
            {
                check_means(&run, figure, metric);
                figures_of_means += 1;
            }
        }

        check_over_time(&run, "late-over-time", "worst pair", "late_pct");
        check_over_time(&run, "late-over-time-all", "all pairs", "late_pct");
        check_over_time(&run, "latency-over-time", "slowest pair", "latency_mean_ms");
        check_over_time(
            &run,
            "latency-over-time-all",
            "all pairs",
            "latency_mean_ms",
        );
        check_cumulative(&run, "worst-pair-latency-cdf", "worst_pair_late_pct");
        check_cumulative(&run, "latency-cdf", "late_pct");
        check_histogram(
            &run,
            "slowest-pair-latency-histogram",
            "worst_pair_latency_p50_ms",
        );
        check_histogram(&run, "latency-histogram", "latency_p50_ms");
    }
    assert!(figures_of_means > 60, "{figures_of_means}");
}

#[test]
fn the_worst_pair_is_the_tables_and_its_link_shows_why_the_path_changed() {
    let lab = Lab::new();
    let (trials, pairs) = lab.run("walk --backend sim --repeat 1");

    for Plotted { words, .. } in plotted(&lab, "late-over-time") {
        let (mode, pair) = words[2..].trim_end_matches(')').split_once(" (").unwrap();
        let (from, to) = pair.split_once('→').unwrap();
        let late_pct = pairs.mode(mode).pair(from, to).mean("late_pct");
        assert_eq!(
            late_pct,
            trials.mode(mode).mean("worst_pair_late_pct"),
            "{words}"
        );
    }

    let link = Rows(lab.all_rows("out/plots/link-loss.csv")).with("series", "a→b");
    assert!(link.0[0].number("y") < 1.0 && link.highest("y") > 90.0);
    let page = lab.read("out/report.html");
    assert!(page.contains("Why the paths changed") && !page.contains("Probe interval"));
}

#[test]
fn nine_combinations_of_flows_are_all_drawn_from_the_tables() {
    let lab = Lab::new();
    lab.simulate(
        "hosts: [a, b, x]
default_link: { rtt: 10ms }
bottlenecks: [{ name: core, between: [[a, b], x], rate: 2Mbit }]
traffic: [{ from: a, to: x, udp: 1Mbit }, { from: b, to: x, udp: 500kbit }]
sweep: { traffic.0.udp: [1Mbit, 3Mbit, 6Mbit], bottlenecks.core.queue: [20ms, 200ms, 2500ms] }
duration: 4s
repeat: 1",
    );
    let in_combination = |table: Rows, words: &str| {
        let is_named = |row: &Row| {
            let levels = ["traffic.0.udp", "bottlenecks.core.queue"].map(|key| row.text(key));
            levels
                .iter()
                .all(|level| words.contains(&format!(" {level},")))
        };
        Rows(table.0.into_iter().filter(is_named).collect())
    };
    let flow_in = |words: &str| {
        words
            .rsplit(", ")
            .next()
            .unwrap()
            .replace('→', ">")
            .replace(' ', ":")
    };

    let series = plotted(&lab, "flow-delay");
    assert_eq!(series.len(), 9 * 2);
    for Plotted { words, points } in series {
        let steps = in_combination(lab.rows("out/series.csv"), &words);
        let steps = steps
            .with("subject", &flow_in(&words))
            .with("metric", "delay_mean_ms");
        assert_eq!(steps.texts("value"), Rows(points).texts("y"), "{words}");
    }

    for Plotted { words, points } in plotted(&lab, "flow-mbit-by-traffic-0-udp") {
        for point in points {
            let flows = in_combination(
                lab.rows("out/flows.csv"),
                &format!("{words}, {}Mbit,", point.text("x")),
            );
            near(
                point.number("y"),
                flows.with("flow", &flow_in(&words)).mean("mbit"),
                1e-5,
            );
        }
    }
    assert!(lab.read("out/plots/flow-delay.svg").contains("log scale"));
}

#[test]
fn panels_that_are_left_out_are_counted() {
    let lab = Lab::new();
    let delays = Vec::from_iter((1..=30).map(|ms| format!("{ms}ms"))).join(",");
    lab.run(&format!(
        "wired --backend sim --mode p2p --repeat 1 --duration 1s --set links.a-b.rtt={delays}"
    ));

    let panels = plotted(&lab, "latency-cdf");
    assert!(panels.iter().any(|it| it.words.contains("at 30ms")));
    let remark = format!("These are {} of 30 panels", panels.len());
    assert!(lab.read("out/report.html").contains(&remark));
}
