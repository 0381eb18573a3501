//! Every metric that laglab itself measures, in the order of `trials.csv`.

use laglab_node::Mode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tables of trials start with the first six, and `trials.csv` ends with the last two.
pub const KEY_COLUMNS: [&str; 8] = [
    "mode",
    "probe_interval_ms",
    "repeat",
    "seed",
    "backend",
    "valid",
    "trial",
    "problem",
];
pub const OF_RADIO: [&str; 4] = [
    "radio_airtime_pct",
    "radio_attempts",
    "radio_retries",
    "radio_collisions",
];
const MAX_NAME: usize = 100;

pub struct Metric {
    pub name: &'static str,
    /// Without its unit, which its name ends in.
    pub words: &'static str,
    /// For those that `compare` judges unasked, in all of which lower is better.
    pub matters: Option<Matters>,
    /// Whether it is one of the game's main figures, whose columns every `trials.csv` has.
    pub always: bool,
    scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    Lower,
    Higher,
}

/// The smallest change that matters. The larger of the two counts.
#[derive(Clone, Copy, Debug)]
pub struct Matters {
    pub amount: f64,
    pub share_of_base: f64,
}

impl Matters {
    pub fn at(self, base: f64) -> f64 {
        self.amount.max(self.share_of_base * base.abs())
    }
}

/// The modes that can have a metric.
#[derive(Clone, Copy)]
enum Scope {
    Any,
    /// Those that are not a baseline.
    ChangingPaths,
    WithServer,
    Only(Mode),
}

const fn extra(name: &'static str, words: &'static str) -> Metric {
    Metric {
        name,
        words,
        matters: None,
        always: false,
        scope: Scope::Any,
    }
}

const fn main(name: &'static str, words: &'static str) -> Metric {
    Metric {
        always: true,
        ..extra(name, words)
    }
}

const fn of_server(name: &'static str, words: &'static str) -> Metric {
    extra(name, words).within(Scope::WithServer)
}

impl Metric {
    const fn judged(self, amount: f64, share_of_base: f64) -> Self {
        Self {
            matters: Some(Matters {
                amount,
                share_of_base,
            }),
            ..self
        }
    }

    const fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }
}

pub const ALL: &[Metric] = &[
    main("convergence_ms", "time to converge")
        .judged(250.0, 0.5)
        .within(Scope::Only(Mode::Angel)),
    main("switch_ms", "time to the first new path")
        .judged(250.0, 0.5)
        .within(Scope::ChangingPaths),
    main("settled_ms", "time to settle").within(Scope::ChangingPaths),
    main("recovery_ms", "time to react")
        .judged(250.0, 0.5)
        .within(Scope::ChangingPaths),
    main("unmended_ms", "harm never mended").within(Scope::ChangingPaths),
    main("route_changes", "route changes"),
    main("overhead_payload_pct", "payload overhead"),
    main("overhead_wire_pct", "wire overhead").judged(3.0, 0.1),
    main("loss_pct", "loss").judged(1.0, 0.0),
    main("late_pct", "share lost or late").judged(1.0, 0.0),
    main("latency_mean_ms", "mean latency").judged(3.0, 0.0),
    main("latency_p50_ms", "median latency"),
    main("latency_p99_ms", "99th percentile latency"),
    main("worst_pair_latency_p50_ms", "slowest pair's median latency").judged(5.0, 0.0),
    main("worst_pair_loss_pct", "highest loss of a pair").judged(2.0, 0.1),
    main("worst_pair_late_pct", "worst pair's share lost or late").judged(2.0, 0.1),
    extra("overhead_headers_pct", "headers"),
    extra("overhead_probes_pct", "probes"),
    extra("overhead_control_pct", "control"),
    extra("overhead_relaying_pct", "relaying and repair"),
    extra("overhead_auth_pct", "authentication"),
    extra("wire_bytes", "bytes sent, with IP and UDP headers"),
    extra("most_pair_route_changes", "most route changes of one pair"),
    extra("duplicates", "messages that arrived twice"),
    extra("view_error", "view error (world units)"),
    extra("pair_latency_mean_ms", "mean pair latency"),
    extra(
        "best_pair_latency_mean_ms",
        "best possible mean pair latency",
    ),
    of_server("pairs_within_limit", "pairs within the limit"),
    of_server("players_within_limit", "players within the limit"),
    of_server("direct_links", "direct links"),
    of_server("pairs_brought_under", "pairs brought under the limit"),
    of_server("pairs_made_worse", "pairs made worse"),
    of_server("players_improved", "players improved"),
    of_server(
        "players_improved_by_rules",
        "players improved under precedences 2 and 3",
    ),
    extra("position_error_ms", "error of landmark estimates")
        .within(Scope::Only(Mode::ServerLocation)),
    of_server("server_packets", "packets that the server sent"),
    of_server("server_bytes", "bytes that the server sent"),
    extra("upload_mean_kbit", "players' mean upload"),
    extra("upload_max_kbit", "players' highest upload"),
    // A program that hangs takes its worst samples with it, so any rise counts.
    extra("programs_cut_off", "programs cut off by the end").judged(0.01, 0.0),
    extra("packets_offered", "packets offered"),
    extra("packets_delivered", "packets delivered"),
    extra("packets_dropped", "packets dropped"),
    extra("packets_marked", "packets marked"),
    extra("radio_airtime_pct", "air in use"),
    extra("radio_attempts", "attempts"),
    extra("radio_retries", "retries"),
    extra("radio_collisions", "collisions"),
    extra("emulator_late_mean_ms", "emulator's mean lateness"),
    extra("emulator_late_p50_ms", "emulator's median lateness"),
    extra(
        "emulator_late_p99_ms",
        "emulator's 99th percentile lateness",
    ),
    extra("emulator_late_max_ms", "emulator's highest lateness"),
    extra("nodes_late_mean_ms", "nodes' mean lateness"),
    extra("nodes_late_p50_ms", "nodes' median lateness"),
    extra("nodes_late_p99_ms", "nodes' 99th percentile lateness"),
    extra("nodes_late_max_ms", "nodes' highest lateness"),
    extra("machine_stalled_ms", "stalled"),
    extra(
        "programs_waited_own_pct",
        "programs' wait for a core, behind the trial's own",
    ),
    extra(
        "programs_waited_others_pct",
        "programs' wait for a core, behind other work",
    ),
];

/// How a figure of a flow or a link is judged, where its entry under `expect` does not say.
#[derive(Clone, Copy)]
pub struct Judging {
    pub better: Option<Better>,
    pub matters: Matters,
}

pub fn judging_of_network(metric: &str) -> Judging {
    let judging = |better, amount, share_of_base| Judging {
        better,
        matters: Matters {
            amount,
            share_of_base,
        },
    };
    let lower = Some(Better::Lower);

    match metric {
        "delay_mean_ms" | "delay_p50_ms" | "queue_delay_mean_ms" | "queue_delay_p50_ms" => {
            judging(lower, 1.0, 0.05)
        }
        "delay_p95_ms" | "delay_p99_ms" | "queue_delay_p95_ms" | "queue_delay_p99_ms"
        | "queue_delay_max_ms" => judging(lower, 2.0, 0.2),
        "longest_gap_ms" => judging(lower, 20.0, 0.5),
        "loss_pct" => judging(lower, 1.0, 0.1),
        "lost" | "dropped" | "marked" | "retries" | "collisions" => judging(lower, 5.0, 0.2),
        "fairness" => judging(Some(Better::Higher), 0.05, 0.0),
        "utilisation_pct" | "share_pct" | "airtime_pct" => judging(None, 5.0, 0.0),
        // More throughput is better in a download, and worse in a game.
        _ => judging(None, 1e-9, 0.05),
    }
}

pub fn find(name: &str) -> Option<&'static Metric> {
    ALL.iter().find(|metric| metric.name == name)
}

/// Those that `compare` and `trend` show unasked.
pub fn watched<'a>(has_game: bool) -> impl Iterator<Item = &'a str> {
    ALL.iter()
        .filter(move |metric| metric.matters.is_some() && (has_game || !metric.always))
        .map(|metric| metric.name)
}

/// Of one of laglab's own metrics, or of a flow's or a link's.
pub fn unit(name: &str) -> &'static str {
    match name.rsplit('_').next() {
        Some("ms") => "ms",
        Some("s") => "s",
        Some("pct") => "%",
        Some("kbit") => "kbit/s",
        Some("mbit") => "Mbit/s",
        _ => "",
    }
}

pub fn words_of_network(metric: &str) -> &str {
    match metric {
        "mbit" => "throughput",
        "wire_mbit" => "throughput with headers",
        "capacity_mbit" => "capacity",
        "share_pct" => "share of the bottleneck",
        "loss_pct" => "loss",
        "delay_mean_ms" => "mean one-way delay",
        "delay_p50_ms" => "median one-way delay",
        "delay_p95_ms" => "95th percentile delay",
        "delay_p99_ms" => "99th percentile delay",
        "longest_gap_ms" => "longest silence",
        "lasted_s" => "length",
        "utilisation_pct" => "capacity used",
        "airtime_pct" => "air used",
        "queue_delay_mean_ms" => "mean queue delay",
        "queue_delay_p50_ms" => "median queue delay",
        "queue_delay_p95_ms" => "95th percentile queue delay",
        "queue_delay_p99_ms" => "99th percentile queue delay",
        "queue_delay_max_ms" => "highest queue delay",
        "lost" => "packets lost",
        "delivered" => "packets delivered",
        "dropped" => "packets dropped",
        "marked" => "packets marked",
        plain => plain,
    }
}

/// The values that a metric can have.
#[derive(Clone, Copy)]
pub struct Possible {
    pub least: f64,
    pub most: f64,
}

impl Possible {
    pub const ANY: Self = Self::between(f64::NEG_INFINITY, f64::INFINITY);
    pub const NOT_NEGATIVE: Self = Self::between(0.0, f64::INFINITY);
    pub const FRACTION: Self = Self::between(0.0, 1.0);

    const fn between(least: f64, most: f64) -> Self {
        Self { least, most }
    }

    pub fn of_metric(name: &str) -> Self {
        match name {
            // A mode can send less than its baseline does.
            "overhead_wire_pct" | "overhead_payload_pct" | "overhead_relaying_pct" => {
                Self::between(-100.0, f64::INFINITY)
            }
            "fairness" => Self::FRACTION,
            _ if unit(name) == "%" && !name.starts_with("overhead_") => Self::between(0.0, 100.0),
            _ => Self::NOT_NEGATIVE,
        }
    }
}

/// Whether a mode can have the metric at all.
pub fn applies(name: &str, mode: Option<Mode>) -> bool {
    let Some((metric, mode)) = find(name).zip(mode) else {
        return true;
    };

    match metric.scope {
        Scope::Any => true,
        Scope::ChangingPaths => mode != mode.baseline(),
        Scope::WithServer => mode.has_server(),
        Scope::Only(only) => mode == only,
    }
}

/// Refuses a name that a program cannot give its metric. Without a game, those of the game's main figures are free.
pub fn check_users_name(name: &str, has_game: bool) -> Result<(), String> {
    let is_ours = find(name).is_some_and(|metric| has_game || !metric.always);

    if name.is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
        Err(format!(
            "a metric's name has 1 to {MAX_NAME} printable bytes"
        ))
    } else if is_ours || KEY_COLUMNS.contains(&name) {
        Err(format!(
            "the metric `{name}` has the name of one of laglab's columns; rename it"
        ))
    } else {
        Ok(())
    }
}
