//! The finding against the tables.

use laglab::units::round;
use regex::Regex;
use serde_json::Value;

use crate::lab::{Lab, Row, near};
use crate::random_runs::{RandomRun, margin, mean};

const RUNS: u64 = 18;
const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/findings.txt");

/// A mean that a statement cites, with the trials that it is of.
struct Cited {
    combination: Row,
    values: Vec<f64>,
}

fn cited(run: &RandomRun, statement: &Value) -> Vec<Cited> {
    let combinations = run.combinations();
    let check = |cite: &Value| {
        let combination = combinations[cite["combination"].as_u64().unwrap() as usize].clone();
        let values = run.values(&combination, cite["metric"].as_str().unwrap());
        near(cite["mean"].as_f64().unwrap(), mean(&values), 1e-4);
        Cited {
            combination,
            values,
        }
    };
    statement["cites"]
        .as_array()
        .unwrap()
        .iter()
        .map(check)
        .collect()
}

fn captured_numbers(pattern: &str, text: &str) -> Vec<Vec<f64>> {
    let numbers = |found: regex::Captures| {
        let groups = found.iter().skip(1).flatten();
        groups.map(|it| it.as_str().parse().unwrap()).collect()
    };
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(numbers)
        .collect()
}

/// Each number must be a cited mean, a level of a factor, or one of the counts and intervals that are checked here.
fn check_numbers(run: &RandomRun, text: &str, cited: &[Cited]) {
    const INTERVAL: &str = r"is ([-+\d.]+) to ([-+\d.]*\d)";
    const COUNTS: &str = r"\(in (\d) of (\d) trials\)";
    const OTHER_COUNTS: &str =
        r"95% interval|[Oo]ver \d trials|in \d+(,| of|\)|$| and|\. )|\d+ (settings|comparisons)";

    for counts in captured_numbers(COUNTS, text) {
        let trials = |it: &Cited| {
            [
                it.values.len(),
                run.like(&run.trials, &it.combination).0.len(),
            ]
        };
        assert!(
            cited
                .iter()
                .any(|it| trials(it).map(|it| it as f64) == *counts),
            "{text}"
        );
    }
    if let [from, to] = cited
        && let [ends] = captured_numbers(INTERVAL, text).as_slice()
        && text.contains(&format!("over {} trials", run.trials.highest("repeat")))
    {
        let changes = Vec::from_iter(
            from.values
                .iter()
                .zip(&to.values)
                .map(|(from, to)| to - from),
        );
        for (end, side) in ends.iter().zip([-1.0, 1.0]) {
            near(
                *end,
                mean(&changes) + side * margin(&changes),
                0.006 * end.abs().max(1.0),
            );
        }
    }

    let mut rest = text.to_owned();
    for pattern in [INTERVAL, COUNTS, OTHER_COUNTS] {
        rest = Regex::new(pattern).unwrap().replace_all(&rest, "").into();
    }
    let is_level = |word: &str| {
        let is_it = |level: &&str| *level == word || format!("{level}ms") == word;
        run.factors
            .iter()
            .any(|factor| run.trials.texts(factor).iter().any(is_it))
    };
    for number in Regex::new(r"\b(\d+(?:\.\d+)?)(?:%|ms)?")
        .unwrap()
        .captures_iter(&rest)
    {
        let is_cited = cited.iter().any(|it| round(mean(&it.values)) == number[1]);
        assert!(
            is_cited || is_level(&number[0]),
            "{} in: {text}",
            &number[0]
        );
    }
}

#[test]
fn every_number_is_in_the_tables_and_one_factor_changes_at_a_time() {
    let mut checked = 0;
    for run in (0..RUNS).map(RandomRun::new) {
        for statement in run.lab.json("out/summary.json")["statements"]
            .as_array()
            .unwrap()
        {
            let text = statement["text"].as_str().unwrap();
            let cited = cited(&run, statement);
            check_numbers(&run, text, &cited);
            checked += cited.len();

            let varies = |factor: &&&str| {
                let mut levels = cited
                    .iter()
                    .map(|it| it.combination.text(factor))
                    .filter(|it| !it.is_empty());
                levels
                    .next()
                    .is_some_and(|first| levels.any(|level| level != first))
            };
            assert!(run.factors.iter().filter(varies).count() <= 1, "{text}");

            let ends = |verb| {
                captured_numbers(&format!(r"{verb} from ([\d.]+)[ ms%]* to ([\d.]*\d)"), text)
            };
            assert!(ends("rose").iter().all(|it| it[0] < it[1]), "{text}");
            assert!(ends("fell").iter().all(|it| it[0] > it[1]), "{text}");
        }
    }
    assert!(checked > 200, "{checked}");
}

fn finding(lab: &Lab) -> String {
    lab.json("out/summary.json")["finding"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_mode_that_trades_loss_for_lateness_is_said_to_make_things_worse() {
    let lab = Lab::new();
    let (trials, _) = lab.simulate(
        "hosts: [a, b, c]
default_link: { rtt: 104ms }
links: [{ between: [a, b], rtt: 180ms, loss: 15% }]
game: { modes: [p2p, angel], probe_interval: 200ms, profile: wireless }
duration: 30s
measure_from: 15s",
    );

    let [plain, relayed] = ["p2p", "angel"].map(|mode| trials.mode(mode));
    assert!(relayed.mean("worst_pair_loss_pct") < plain.mean("worst_pair_loss_pct"));
    assert!(
        finding(&lab).starts_with("angel made things worse. The share lost or late was"),
        "{}",
        finding(&lab)
    );
    lab.sh("laglab report out").says("angel made things worse");
}

#[test]
fn a_mean_of_some_trials_says_how_many() {
    let lab = Lab::new();
    let (trials, _) = lab.run(
        "wireless --backend sim --probe-interval 400ms --repeat 12 --duration 2300ms --set measure_from=0s",
    );

    let times = trials.mode("angel");
    let converged = times
        .texts("convergence_ms")
        .iter()
        .filter(|it| !it.is_empty())
        .count();
    assert!((1..12).contains(&converged), "{converged}");
    assert!(
        finding(&lab).contains(&format!("ms (in {converged} of 12 trials)")),
        "{}",
        finding(&lab)
    );
}

#[test]
fn programs_get_each_metric_their_hosts_and_word_of_what_failed() {
    let lab = Lab::new();
    lab.scenario(
        r#"vars: { n: 1 }
programs:
  - { host: a, run: 'test $LAGLAB_N != 9 && echo "{\"up\": $LAGLAB_N, \"down\": 4}" >>$LAGLAB_METRICS' }
  - { host: b, run: 'echo "{\"down\": 8}" >>$LAGLAB_METRICS' }"#,
    );

    lab.run("s.yaml");
    let expected = "down was 6.00 and up was 1.00. down ranged from 4.00 on a to 8.00 on b.";
    assert!(finding(&lab).starts_with(expected), "{}", finding(&lab));

    lab.sh("laglab run s.yaml --set vars.n=1,5,9 --out swept")
        .ends(1)
        .says("As the n went from 1 to 5, down stayed at 6.00; up rose from 1.00 to 5.00.")
        .says("This leaves out “n at 9”, where no trial is valid.");
}

/// `UPDATE_FINDINGS=1` writes the file afresh, for review.
#[test]
fn the_shipped_games_find_what_they_did() {
    let lab = Lab::new();
    let mut findings = String::new();
    for scenario in [
        "all-modes",
        "backbone",
        "blackout",
        "crowded-wifi",
        "internet",
        "location",
        "scale --set generate.players=3,8,16",
        "walk",
        "wired",
        "wireless",
        "wireless-radio",
    ] {
        lab.run(&format!("{scenario} --backend sim"));
        findings += &format!("# {scenario}\n");
        for statement in lab.json("out/summary.json")["statements"]
            .as_array()
            .unwrap()
        {
            findings += &format!("{}\n", statement["text"].as_str().unwrap());
        }
    }

    if std::env::var_os("UPDATE_FINDINGS").is_some() {
        std::fs::write(SNAPSHOT, &findings).unwrap();
    }
    let expected = std::fs::read_to_string(SNAPSHOT).unwrap();
    assert_eq!(
        Vec::from_iter(findings.lines()),
        Vec::from_iter(expected.lines())
    );
}
