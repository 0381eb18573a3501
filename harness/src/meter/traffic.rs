//! Overhead: what all nodes sent, above what the baseline mode would have sent for the same messages.

use laglab_node::wire::{DIRECT_HEADER, PRIVATE_HEADER};
use laglab_node::{Mode, Security, Tally, Traffic};

use super::{Meter, mean};
use crate::address::HEADERS;
use crate::outcome::Figures;
use crate::overlay::PIECE_HEADER;

pub fn figures(meter: &Meter, figures: &mut Figures) {
    let config = &meter.game.shared().config;
    let sealing = if matches!(config.security, Security::Key(_)) {
        Traffic::AUTHENTICATION as u64
    } else {
        0
    };
    let sum = |lives: &mut dyn Iterator<Item = &Traffic>, parts: &[fn(&Traffic) -> Tally]| {
        let mut sum = Tally::default();
        for traffic in lives {
            for part in parts {
                sum += part(traffic);
            }
        }
        sum
    };
    let everything: [fn(&Traffic) -> Tally; 3] = [|it| it.game, |it| it.probes, |it| it.control];
    let of_all = |parts: &[fn(&Traffic) -> Tally]| sum(&mut meter.traffic.iter().flatten(), parts);
    let of_host = |host: usize| sum(&mut meter.traffic[host].iter(), &everything);
    let wire = |tally: Tally| (tally.bytes + tally.packets * (sealing + HEADERS as u64)) as f64;

    let sent = of_all(&everything);
    let game = of_all(&[|it| it.game]);
    let baseline = of_all(&[|it| it.baseline]);
    let percent = |bytes: f64| 100.0 * bytes / baseline.bytes as f64;
    let header = match meter.game.overlay {
        // The server modes' baseline has the same headers.
        _ if config.mode == Mode::P2p || config.mode.has_server() => 0,
        // A program's own IP and UDP headers travel inside the message.
        Some(_) => PRIVATE_HEADER + PIECE_HEADER + HEADERS,
        None => DIRECT_HEADER,
    };
    let headers = game.packets * header as u64;
    figures.set(
        "overhead_payload_pct",
        percent((sent.bytes + sent.packets * sealing) as f64 - baseline.bytes as f64),
    );
    figures.set(
        "overhead_wire_pct",
        100.0 * (wire(sent) / (baseline.bytes + baseline.packets * HEADERS as u64) as f64 - 1.0),
    );
    figures.set("overhead_headers_pct", percent(headers as f64));
    figures.set(
        "overhead_probes_pct",
        percent(of_all(&[|it| it.probes]).bytes as f64),
    );
    figures.set(
        "overhead_control_pct",
        percent(of_all(&[|it| it.control]).bytes as f64),
    );
    figures.set(
        "overhead_relaying_pct",
        percent(game.bytes as f64 - (headers + baseline.bytes) as f64),
    );
    figures.set(
        "overhead_auth_pct",
        percent((sent.packets * sealing) as f64),
    );
    figures.set("wire_bytes", wire(sent));

    let uploads = || {
        meter
            .players
            .iter()
            .map(|&player| wire(of_host(player)) * 8e-3 / meter.trial.duration.as_secs_f64())
    };
    figures.set("upload_mean_kbit", mean(uploads()));
    figures.set("upload_max_kbit", uploads().reduce(f64::max));
    if let Some(server) = meter.game.server.map(of_host) {
        figures.set("server_packets", server.packets as f64);
        figures.set("server_bytes", wire(server));
    }
}
