//! Every metric that laglab itself measures, in the order of `trials.csv`.

pub struct Metric {
    pub name: &'static str,
    pub label: &'static str,
    /// For those that `compare` judges unasked, in all of which lower is better: the smallest change that matters, as
    /// an amount and as a share of the baseline. The larger counts.
    pub matters: Option<(f64, f64)>,
    /// Whether a trial without a game, or without a server, still has the column.
    pub always: bool,
}

const fn designed(name: &'static str, label: &'static str, matters: Option<(f64, f64)>) -> Metric {
    Metric {
        name,
        label,
        matters,
        always: true,
    }
}

const fn extra(name: &'static str, label: &'static str) -> Metric {
    Metric {
        name,
        label,
        matters: None,
        always: false,
    }
}

pub const ALL: &[Metric] = &[
    designed("convergence_ms", "convergence (ms)", Some((250.0, 0.5))),
    designed(
        "switch_ms",
        "first message on a new path (ms)",
        Some((250.0, 0.5)),
    ),
    designed("settled_ms", "settled (ms)", None),
    designed("recovery_ms", "recovery (ms)", Some((250.0, 0.5))),
    designed("route_changes", "route changes", None),
    designed("overhead_payload_pct", "payload overhead (%)", None),
    designed("overhead_wire_pct", "wire overhead (%)", Some((3.0, 0.1))),
    designed("loss_pct", "loss (%)", Some((1.0, 0.0))),
    designed("late_pct", "lost or late (%)", Some((1.0, 0.0))),
    designed("latency_mean_ms", "mean latency (ms)", Some((3.0, 0.0))),
    designed("latency_p50_ms", "median latency (ms)", None),
    designed("latency_p99_ms", "99th percentile latency (ms)", None),
    designed(
        "worst_pair_latency_p50_ms",
        "worst pair's median latency (ms)",
        Some((5.0, 0.0)),
    ),
    designed(
        "worst_pair_loss_pct",
        "worst pair's loss (%)",
        Some((2.0, 0.1)),
    ),
    designed(
        "worst_pair_late_pct",
        "worst pair's lost or late (%)",
        Some((2.0, 0.1)),
    ),
    extra("overhead_headers_pct", "headers"),
    extra("overhead_probes_pct", "probes"),
    extra("overhead_control_pct", "control"),
    extra("overhead_relaying_pct", "relaying and repair"),
    extra("overhead_auth_pct", "authentication"),
    extra("wire_bytes", "bytes sent, with IP and UDP headers"),
    extra("most_pair_route_changes", "most route changes of one pair"),
    extra("duplicates", "messages that arrived twice"),
    extra("view_error", "view error (world units)"),
    extra("pair_latency_mean_ms", "mean pair latency (ms)"),
    extra(
        "best_pair_latency_mean_ms",
        "best possible mean pair latency (ms)",
    ),
    extra("pairs_within_limit", "pairs within the limit"),
    extra("players_within_limit", "players within the limit"),
    extra("direct_links", "direct links"),
    extra("pairs_brought_under", "pairs brought under the limit"),
    extra("pairs_made_worse", "pairs made worse"),
    extra("players_improved", "players improved"),
    extra(
        "players_improved_by_rules",
        "players improved under precedences 2 and 3",
    ),
    extra("position_error_ms", "error of landmark estimates (ms)"),
    extra("server_packets", "packets that the server sent"),
    extra("server_bytes", "bytes that the server sent"),
    extra("upload_mean_kbit", "players' mean upload (kbit/s)"),
    extra("upload_max_kbit", "players' highest upload (kbit/s)"),
    // A program that hangs takes its worst samples with it, so any rise counts.
    Metric {
        matters: Some((0.01, 0.0)),
        ..extra("programs_cut_off", "programs cut off by the end")
    },
    extra("packets_offered", "packets offered"),
    extra("packets_delivered", "packets delivered"),
    extra("packets_dropped", "packets dropped"),
    extra("emulator_late_p50_ms", "emulator's median lateness (ms)"),
    extra(
        "emulator_late_p99_ms",
        "emulator's 99th percentile lateness (ms)",
    ),
    extra("emulator_late_max_ms", "emulator's highest lateness (ms)"),
    extra("nodes_late_p50_ms", "nodes' median lateness (ms)"),
    extra("nodes_late_p99_ms", "nodes' 99th percentile lateness (ms)"),
    extra("nodes_late_max_ms", "nodes' highest lateness (ms)"),
];

pub fn find(name: &str) -> Option<&'static Metric> {
    ALL.iter().find(|metric| metric.name == name)
}

/// Those that `compare` and `trend` show unasked.
pub fn watched<'a>(has_game: bool) -> impl Iterator<Item = &'a str> {
    ALL.iter()
        .filter(move |metric| metric.matters.is_some() && (has_game || !metric.always))
        .map(|metric| metric.name)
}

/// A user's metric goes by its name.
pub fn label(name: &str) -> &str {
    find(name).map_or(name, |metric| metric.label)
}

/// Whether a mode can have the metric at all.
pub fn applies(name: &str, mode: Option<laglab_node::Mode>) -> bool {
    let Some(mode) = mode else { return true };
    let server_only = ALL
        .iter()
        .skip_while(|metric| metric.name != "pairs_within_limit")
        .take_while(|metric| metric.name != "upload_mean_kbit");
    match name {
        "convergence_ms" => mode == laglab_node::Mode::Angel,
        "switch_ms" | "settled_ms" | "recovery_ms" => mode != mode.baseline(),
        "position_error_ms" => mode == laglab_node::Mode::ServerLocation,
        _ => mode.has_server() || !server_only.into_iter().any(|metric| metric.name == name),
    }
}
