//! The two papers' claims and figures, beside ours.

mod figures;

use laglab_node::Mode;

use self::figures::PaperPoint;
use super::figure::Figure;
use super::table::Table;
use crate::analysis::stats::{Difference, Estimate, TWO_SIDED_95};
use crate::analysis::{Group, Summary};
use crate::units::round;

pub const PLAYERS: &str = "generate.players";
/// The paper's figures are approximate, so ours reproduces one if it lies within this share of it.
const NEAR: f64 = 0.25;
const IMPROVED: &str = "players_improved_by_rules";
/// ANGEL's overhead falls in step with its probing, so it holds no cost for each message. Only these compare with it.
const PROBES_AND_CONTROL: &[&str] = &["overhead_probes_pct", "overhead_control_pct"];
const CONVERGENCE: &[&str] = &["convergence_ms"];
const READINGS: &str = "Each claim under each reading of the paper, in virtual time";

const ANGEL_PAPER: &str = "Y. Kaneda, M. Minematsu, M. Saito, H. Aida and H. Tokuda, “ANGEL: A Hierarchical Path \
    Optimization Middleware for Real-Time Multiplayer Gaming in Wired and Wireless Networks”.";
const LOCATION_PAPER: &str = "D. T. Ahmed and S. Shirmohammadi, “Improving Online Gaming Experience Using Location \
    Awareness and Interaction Details”.";
/// Of 20, by precedences 2 and 3.
const PAPERS_PLAYERS_IMPROVED: f64 = 6.13;

pub struct Reproduction {
    pub citation: &'static str,
    pub claims: Table,
    pub more: Vec<(&'static str, Table)>,
    pub figures: Vec<Figure>,
}

/// The same experiment with one of our choices made otherwise.
pub struct Alternative {
    pub name: &'static str,
    pub summary: Summary,
}

/// One row of the table of claims.
struct Claim {
    what: &'static str,
    paper: String,
    ours: String,
    verdict: String,
    why: &'static str,
}

impl Claim {
    /// One that gives a number. `if_near` is what agreement with it would mean.
    fn of_number(
        what: &'static str,
        paper: f64,
        unit: &str,
        ours: Option<Estimate>,
        if_near: &str,
        why: &'static str,
    ) -> Self {
        let verdict = match ours.as_ref().map(|it| it.mean / paper - 1.0) {
            None => "not measured".into(),
            Some(excess) if excess.abs() <= NEAR => if_near.into(),
            Some(excess) => format!("differs ({:+.0}%)", excess * 100.0),
        };
        let ours = ours.map_or("-".into(), |it| it.show() + unit);
        Self {
            what,
            paper: format!("{paper}{unit}"),
            ours,
            verdict,
            why,
        }
    }

    /// It depends on something that the paper does not give, so all that can be shown is what plausible values lead to.
    fn not_testable(mut self, means: impl Iterator<Item = f64>) -> Self {
        let means = Vec::from_iter(means);
        let [least, most] = [f64::min, f64::max]
            .map(|pick| means.iter().copied().reduce(pick).map_or("-".into(), round));
        self.verdict = format!("not testable ({least} to {most})");
        self
    }
}

/// Of the sum of some metrics in each trial.
fn estimate(group: Option<&Group>, metrics: &[&str]) -> Option<Estimate> {
    let group = group?;
    let add = |sums: Vec<f64>, values: Vec<f64>| {
        sums.iter().zip(values).map(|(sum, it)| sum + it).collect()
    };
    Estimate::of(
        &metrics
            .iter()
            .map(|it| group.observe(it).values)
            .reduce(add)?,
    )
}

/// Each claim's figure in each of the alternatives.
fn under_each(alternatives: &[Alternative], claims_of: fn(&Summary) -> Vec<Claim>) -> Table {
    let columns = Vec::from_iter(alternatives.iter().map(|it| claims_of(&it.summary)));
    let row = |(place, claim): (usize, &Claim)| {
        let figures = columns.iter().map(|column| column[place].ours.clone());
        Vec::from_iter(
            [claim.what.into(), claim.paper.clone()]
                .into_iter()
                .chain(figures),
        )
    };
    let header = ["claim", "paper"]
        .into_iter()
        .chain(alternatives.iter().map(|it| it.name));
    Table::new(
        header,
        columns.iter().take(1).flatten().enumerate().map(row),
    )
}

fn claims(claims: Vec<Claim>) -> Table {
    let row = |it: Claim| vec![it.what.into(), it.paper, it.ours, it.verdict, it.why.into()];
    Table::new(
        ["claim", "paper", "ours (95%)", "verdict", "why"],
        claims.into_iter().map(row),
    )
}

fn at(summary: &Summary, interval_ms: f64) -> Option<&Group> {
    summary
        .combinations
        .iter()
        .find(|group| group.probe_interval_ms == Some(interval_ms))
}

fn wired_claims(summary: &Summary) -> Vec<Claim> {
    let ours = |metrics| estimate(at(summary, 100.0), metrics);
    vec![
        Claim::of_number(
            "Convergence at a 100 ms interval",
            1000.0,
            " ms",
            ours(CONVERGENCE),
            "reproduced",
            "Five probes take 400 ms, the last echo 200 and its report up to 100, after a random start. The paper says \"approximately\", and does not say how long its master waits.",
        ),
        Claim::of_number(
            "Highest overhead of probes and control",
            11.0,
            "%",
            ours(PROBES_AND_CONTROL),
            "reproduced",
            "Our probes have two bytes, and the paper does not give the size of its own. With our headers and routes the total is near 11%, but only by our choice of their sizes.",
        ),
    ]
}

pub fn wired(summary: &Summary, readings: &[Alternative]) -> Reproduction {
    Reproduction {
        citation: ANGEL_PAPER,
        claims: claims(wired_claims(summary)),
        more: vec![(READINGS, under_each(readings, wired_claims))],
        figures: [
            figures::convergence(summary, 7, &[PaperPoint::new(100.0, 1000.0)]),
            figures::overhead(summary, 8, &[PaperPoint::new(100.0, 11.0)]),
        ]
        .into_iter()
        .flatten()
        .collect(),
    }
}

fn wireless_claims(summary: &Summary) -> Vec<Claim> {
    let plain = summary
        .combinations
        .iter()
        .find(|group| group.mode == Some(Mode::P2p));
    let quickest = summary
        .combinations
        .iter()
        .filter_map(|group| group.probe_interval_ms.zip(group.mean("convergence_ms")))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let quickest_verdict = if quickest.is_some_and(|it| it.0 == 200.0) {
        "reproduced"
    } else {
        "differs"
    };
    let ours = |interval_ms, metrics| estimate(at(summary, interval_ms), metrics);
    vec![
        Claim::of_number(
            "Convergence at a 200 ms interval",
            1000.0,
            " ms",
            ours(200.0, CONVERGENCE),
            "reproduced",
            "Five probes take 800 ms, and a lost one is then waited for. The paper gives no time-out; the range is for 50 to 800 ms.",
        ),
        Claim {
            what: "The interval that converges soonest",
            paper: "200 ms".into(),
            ours: quickest.map_or("-".into(), |it| format!("{} ms", it.0)),
            verdict: quickest_verdict.into(),
            why: "On our links a shorter interval always fills a window sooner. The last table tries it on a contended radio.",
        },
        Claim::of_number(
            "Probes and control at 200 ms",
            10.0,
            "%",
            ours(200.0, PROBES_AND_CONTROL),
            "reproduced",
            "Our probes have two bytes. Reports to a master behind the weak link go round through the relay, which adds to control.",
        ),
        Claim::of_number(
            "Probes and control at 800 ms",
            1.7,
            "%",
            ours(800.0, PROBES_AND_CONTROL),
            "reproduced",
            "Headers are left out, as at 200 ms: even one byte on each message would be 2.1% by itself.",
        ),
        Claim::of_number(
            "The weak pair's loss, plain",
            40.0,
            "%",
            estimate(plain, &["worst_pair_loss_pct"]),
            "calibrated",
            "The paper does not give its links; ours were set to this figure.",
        ),
        Claim::of_number(
            "The weak pair's loss with ANGEL",
            5.0,
            "%",
            ours(200.0, &["worst_pair_loss_pct"]),
            "calibrated",
            "Two links of 2.5% were set to give this. What is reproduced is that ANGEL finds the relay.",
        ),
    ]
}

pub fn wireless(
    summary: &Summary,
    readings: &[Alternative],
    timeouts: &Summary,
    radio: &[Alternative],
) -> Reproduction {
    let mut rows = wireless_claims(summary);
    let by_timeout = timeouts
        .combinations
        .iter()
        .filter_map(|it| it.mean(CONVERGENCE[0]));
    let convergence = rows.remove(0).not_testable(by_timeout);
    rows.insert(0, convergence);

    Reproduction {
        citation: ANGEL_PAPER,
        claims: claims(rows),
        more: vec![
            (READINGS, under_each(readings, wireless_claims)),
            (
                "Each claim on a contended 802.11b radio, in virtual time",
                under_each(radio, wireless_claims),
            ),
        ],
        figures: [
            figures::convergence(summary, 10, &[PaperPoint::new(200.0, 1000.0)]),
            figures::overhead(
                summary,
                11,
                &[PaperPoint::new(200.0, 10.0), PaperPoint::new(800.0, 1.7)],
            ),
        ]
        .into_iter()
        .flatten()
        .collect(),
    }
}

/// A claim without numbers: that the scheme moves a metric one way at every group size.
fn direction_claim(
    what: &'static str,
    sizes: &Summary,
    metric: &str,
    sign: f64,
    why: &'static str,
) -> Claim {
    let of = |mode| {
        sizes
            .combinations
            .iter()
            .filter(move |group| group.mode == Some(mode))
    };
    let pairs = of(Mode::Server).zip(of(Mode::ServerLocation));
    let changes: Vec<_> = pairs
        .filter_map(|(plain, ours)| {
            Some((
                &plain.values[PLAYERS],
                Difference::between(&plain.observe(metric), &ours.observe(metric))?,
            ))
        })
        .collect();

    let holds = changes
        .iter()
        .filter(|(_, change)| change.value * sign > change.margin(TWO_SIDED_95))
        .count();
    let shown: Vec<_> = changes
        .iter()
        .map(|(size, change)| {
            format!(
                "{size}: {:+.1} ± {:.1}",
                change.value,
                change.margin(TWO_SIDED_95)
            )
        })
        .collect();

    let verdict = if holds == changes.len() && holds > 0 {
        "reproduced".into()
    } else {
        format!("differs (clear at {holds} of {} sizes)", changes.len())
    };
    Claim {
        what,
        paper: "no numbers".into(),
        ours: shown.join("; "),
        verdict,
        why,
    }
}

/// Figure 13: more players are improved in each larger group.
fn growth_claim(by_size: &Summary) -> Claim {
    let groups = &by_size.combinations;
    let grows = |pair: &[Group]| {
        let change = Difference::between(&pair[0].observe(IMPROVED), &pair[1].observe(IMPROVED));
        change.is_some_and(|it| it.value > it.margin(TWO_SIDED_95))
    };
    let clear = groups.windows(2).filter(|it| grows(it)).count();
    let steps = groups.len() - 1;
    let shown = Vec::from_iter(
        groups
            .iter()
            .map(|it| format!("{}: {}", it.values[PLAYERS], it.show(IMPROVED))),
    );

    Claim {
        what: "More players are improved in larger groups (by group size)",
        paper: "no numbers".into(),
        ours: shown.join("; "),
        verdict: if clear == steps {
            "reproduced".into()
        } else {
            format!("differs (clear in {clear} of {steps} steps)")
        },
        why: "Figure 13. A larger group has more pairs that are close in the game, but its slow pairs also take more of the degrees.",
    }
}

/// The runs behind the location paper's figures.
pub struct LocationRuns {
    /// These sweep the group's size, with the algorithms of Figures 3, 5 and 7.
    pub time_constraint: Summary,
    pub quality_control: Summary,
    pub message_exchange: Summary,
    /// Many groups of 20.
    pub twenty: Summary,
    /// Each varies one key.
    pub assumptions: Vec<Summary>,
}

pub fn location(runs: &LocationRuns) -> Reproduction {
    let group = &runs.twenty.combinations[0];
    let varied = runs.assumptions.iter().flat_map(|it| &it.combinations);
    let rows = vec![
        direction_claim(
            "The highest latency falls (change in ms, by group size)",
            &runs.time_constraint, "worst_pair_latency_p50_ms",
            -1.0,
            "Figure 3's algorithm. The slowest pairs share the same far players, whose few degrees soon run out.",
        ),
        direction_claim(
            "More players meet the limit (change, by group size)",
            &runs.quality_control, "players_within_limit",
            1.0,
            "Figure 5's algorithm. A player counts only if all of its pairs are within the limit, and a large group has more slow pairs than degrees.",
        ),
        Claim::of_number("Players improved by precedences 2 and 3, of 20", PAPERS_PLAYERS_IMPROVED, "", estimate(Some(group), &[IMPROVED]),
            "reproduced",
            "It depends on the map, the limit, closeness and the field of view, none of which the paper gives; see how it moves below. Ours is a mean over time, as players move and turn.").not_testable(varied.clone().chain([group]).filter_map(|it| it.mean(IMPROVED))),
growth_claim(&runs.message_exchange),
    ];

    let row = |name: String, group: &Group| {
        vec![
            name,
            group.show(IMPROVED),
            group.show("players_improved"),
            group.show("position_error_ms"),
        ]
    };
    let ours = "ours: virtually_close=250, field_of_view=90, physically_close=25ms, limit=100ms";
    let moved = [row(ours.into(), group)]
        .into_iter()
        .chain(varied.map(|it| {
            row(
                it.values
                    .iter()
                    .map(|(key, value)| format!("{}={value}", key.trim_start_matches("game.")))
                    .collect(),
                it,
            )
        }));
    let header = [
        "assumption",
        "improved by precedences 2 and 3",
        "improved by any link",
        "landmark error (ms)",
    ];
    Reproduction {
        citation: LOCATION_PAPER,
        claims: claims(rows),
        more: vec![(
            "How the count of players improved moves with our assumptions",
            Table::new(header, moved),
        )],
        figures: figures::of_location(runs),
    }
}
