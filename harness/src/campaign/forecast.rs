//! How many packets a trial will carry, how long it will take, and whether the machine can keep up.

use std::time::Duration;

use laglab_node::Mode;

use crate::backend::Backend;
use crate::sys::cores;
use crate::traffic::{Load, Stream};
use crate::trial::Trial;

/// ANGEL sends a probe and an echo over each link at each interval, and a tenth more in reports.
const PACKETS_A_PROBE: f64 = 2.2;

/// The simulator's time for a trial, and for a packet. These are of a two-core virtual machine.
const SIM_TRIAL_S: f64 = 3e-3;
const SIM_PACKET_S: f64 = 0.8e-6;
/// A large game outgrows the processor's caches. Each this many hosts add a packet's time again.
const HOSTS_TO_DOUBLE: f64 = 40.0;
/// The adaptive modes weigh every message, and a radio takes several steps over it.
const ADAPTIVE_FACTOR: f64 = 2.0;
const RADIO_FACTOR: f64 = 2.0;

/// Starting and stopping real hosts.
const LIVE_TRIAL_S: f64 = 0.6;
const LIVE_HOST_S: f64 = 0.005;
/// A lone trial's CPU time for a packet, from its sender to its receiver, and the emulator's part of that. It is far more
/// where each packet wakes a node.
const LIVE_PACKET_S: f64 = 20e-6;
const WAKING_PACKET_S: f64 = 50e-6;
const EMULATOR_PACKET_S: f64 = 6e-6;

/// Without those of programs and of TCP, which only running it can tell.
fn known_packets_a_second(trial: &Trial) -> f64 {
    let of_stream = |stream: &Stream| match stream.load {
        Load::Udp(pacing) => 1.0 / pacing.interval_s,
        Load::Tcp { .. } => 0.0,
    };
    trial.traffic.iter().map(of_stream).sum::<f64>() + games_packets_a_second(trial)
}

/// Nothing, if the trial has programs or TCP.
pub fn packets_a_second(trial: &Trial) -> Option<f64> {
    let has_tcp = trial.traffic.iter().any(|it| it.algorithm().is_some());
    (trial.programs.is_empty() && !has_tcp).then(|| known_packets_a_second(trial))
}

fn games_packets_a_second(trial: &Trial) -> f64 {
    let Some(part) = trial.game.as_ref().map(|game| game.shared()) else {
        return 0.0;
    };

    let probes = match part.config.mode {
        Mode::Angel => PACKETS_A_PROBE / part.config.angel.probe_interval.as_secs_f64(),
        _ => 1.0,
    };
    let messages = if trial.has_overlay() {
        0.0
    } else {
        1.0 / part.rules.tick.as_secs_f64()
    };
    let players = part.players.len() as f64;
    players * (players - 1.0) * (messages + probes)
}

/// Whether it is over when its programs are, which may be long before its `duration`.
pub fn may_end_early(trial: &Trial) -> bool {
    let has_game = trial.game.is_some() && !trial.has_overlay();
    !has_game && trial.programs.iter().any(|program| !program.background)
}

pub fn length(trial: &Trial, backend: Backend) -> Duration {
    let hosts = trial.hosts.len() as f64;
    if backend != Backend::Sim {
        return trial.duration + Duration::from_secs_f64(LIVE_TRIAL_S + hosts * LIVE_HOST_S);
    }

    let mut packet_s = SIM_PACKET_S;
    if let Some(game) = &trial.game {
        packet_s *= 1.0 + hosts / HOSTS_TO_DOUBLE;
        if matches!(
            game.shared().config.mode,
            Mode::Adaptive | Mode::ServerAdaptive
        ) {
            packet_s *= ADAPTIVE_FACTOR;
        }
    }
    if trial.layout.radio.is_some() {
        packet_s *= RADIO_FACTOR;
    }

    let packets = known_packets_a_second(trial) * trial.duration.as_secs_f64();
    Duration::from_secs_f64(SIM_TRIAL_S + packets * packet_s)
}

/// A warning, if the trial is likely to be invalid even with the machine to itself.
pub fn overload(trial: &Trial, backend: Backend) -> Option<String> {
    let needed = known_packets_a_second(trial);
    let wakes_nodes = trial
        .game
        .iter()
        .any(|game| game.shared().config.mode != Mode::P2p);
    let packet_s = if wakes_nodes {
        WAKING_PACKET_S
    } else {
        LIVE_PACKET_S
    };
    let carried = (cores() as f64 / packet_s).min(1.0 / EMULATOR_PACKET_S);

    (backend != Backend::Sim && needed > carried).then(|| {
        let thousands = |rate: f64| (rate / 1e3).round();
        format!(
            "a trial has about {} thousand packets a second, and a machine like this carries about {} thousand, \
             so it is likely to be invalid; use `--backend sim`, or fewer players, a longer `tick` or less `traffic`",
            thousands(needed),
            thousands(carried)
        )
    })
}
