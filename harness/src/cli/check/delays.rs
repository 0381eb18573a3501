//! The one-way delays between a trial's hosts: as numbers when they are few, and as shades when they are many.

use crate::network::{Host, Network};
use crate::report::table::Table;
use crate::report::topology::GRAPH_HOSTS;
use crate::units::{millis, round};

/// The heat map has at most this many cells a side.
const CELLS: usize = 36;
const SHADES: [&str; 5] = ["··", "░░", "▒▒", "▓▓", "██"];

pub fn text(hosts: &[String], network: &mut Network<()>) -> String {
    let shown: Vec<Host> = (0..hosts.len())
        .step_by(hosts.len().div_ceil(CELLS))
        .collect();
    let mut delay_ms = |from, to| {
        let condition = (from != to).then(|| network.condition(from, to));
        condition.flatten().map(|it| millis(it.delay))
    };
    let row = |&from: &Host| shown.iter().map(|&to| delay_ms(from, to)).collect();
    let rows: Vec<Vec<_>> = shown.iter().map(row).collect();

    let names: Vec<_> = shown.iter().map(|&host| hosts[host].as_str()).collect();
    if hosts.len() <= GRAPH_HOSTS {
        numbers(&names, &rows)
    } else {
        heat_map(&names, &rows)
    }
}

fn numbers(names: &[&str], rows: &[Vec<Option<f64>>]) -> String {
    let row = |(name, delays): (&&str, &Vec<Option<f64>>)| {
        let cells = delays.iter().map(|ms| ms.map_or("-".into(), round));
        [name.to_string()].into_iter().chain(cells).collect()
    };
    let header = ["one way, ms"].into_iter().chain(names.iter().copied());
    Table::new(header, names.iter().zip(rows).map(row)).text()
}

fn heat_map(names: &[&str], rows: &[Vec<Option<f64>>]) -> String {
    let darkest_ms = rows
        .iter()
        .flatten()
        .flatten()
        .copied()
        .fold(1e-3, f64::max);
    let shade = |ms: &Option<f64>| match ms {
        Some(ms) => {
            SHADES[((ms / darkest_ms * SHADES.len() as f64) as usize).min(SHADES.len() - 1)]
        }
        None => "  ",
    };

    let mut text = format!(
        "Heat map of one-way delay, from ·· (0 ms) to ██ ({} ms):\n",
        round(darkest_ms)
    );
    for (name, delays) in names.iter().zip(rows) {
        text += &format!("{} {name}\n", String::from_iter(delays.iter().map(shade)));
    }
    text
}
