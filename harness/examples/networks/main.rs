//! Holds the adaptive modes to their rivals and to a bound, on seeded random networks in virtual time.

mod bound;
mod generate;
mod search;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::{Context, Result};
use clap::Parser;
use laglab::analysis::stats::Estimate;
use laglab::backend::sim;
use laglab::data::Files;
use laglab::scenario::{Scenario, Source};
use laglab_node::Mode;
use serde::{Deserialize, Serialize};

use self::generate::{Data, FAMILIES};
use self::search::Rules;

/// The settings of `probing` and `tested` beside the default.
const OTHER_READINGS: [[&str; 2]; 3] = [
    ["overlapping", "path-found"],
    ["in-turn", "path-in-use"],
    ["in-turn", "path-found"],
];

#[derive(Parser)]
struct Options {
    /// Measured round trips in ms, such as PlanetLab's
    matrix: PathBuf,
    /// A cellular uplink's trace, in Mahimahi's format
    uplink_trace: PathBuf,
    /// The same for a downlink
    downlink_trace: PathBuf,
    /// The server modes, in place of the peer-to-peer ones
    #[arg(long)]
    server: bool,
    /// The first network's seed. Those below 300,000 have been used for tuning
    #[arg(long, default_value_t = 300_000)]
    first: u64,
    /// How many networks
    #[arg(long, default_value_t = 200)]
    count: u64,
    /// Keeps each network's scenario, and its rivals' figures so that they need not be run again
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Also lists every network
    #[arg(long)]
    each: bool,
}

/// Messages lost or late, in percent.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Rivals {
    plain: f64,
    published: f64,
    bound: f64,
}

struct Outcome {
    seed: u64,
    rivals: Rivals,
    ours: f64,
}

impl Outcome {
    fn better_rival(&self) -> f64 {
        self.rivals.plain.min(self.rivals.published)
    }

    fn is_clearly_worse(&self) -> bool {
        self.ours - self.better_rival() > f64::max(1.0, 0.05 * self.better_rival())
    }
}

fn late_pct(scenario: &Scenario, mode: Mode) -> Result<f64> {
    let trial = scenario.trial(Some(mode), scenario.seed_of(1))?;
    let outcome = sim::run(&trial, &AtomicBool::new(false), |_, _| {})?;
    let figures = outcome.context("it was cancelled")?.figures;
    let late_pct = figures.metrics.get("late_pct").copied();
    late_pct.with_context(|| format!("{mode} failed: {:?}", figures.failure))
}

fn rivals(scenario: &Scenario, other_readings: &[Scenario]) -> Result<Rivals> {
    let modes = scenario.modes();
    let plain = late_pct(scenario, modes[0])?;
    let mut published = late_pct(scenario, modes[1])?;
    for other in other_readings {
        published = published.min(late_pct(other, modes[1])?);
    }

    let trial = scenario.trial(Some(modes[2]), scenario.seed_of(1))?;
    let size = scenario.source.value["game"]["message_size"].as_u64();
    let (game, size) = trial.game.as_ref().zip(size).context("it has a game")?;
    let searched = bound::late_pct(&trial, &Rules::of(&trial, game, size as u32));

    // The rivals' paths are among those that the search might have found.
    let bound = searched.min(plain).min(published);
    Ok(Rivals {
        plain,
        published,
        bound,
    })
}

fn evaluate(options: &Options, files: &Arc<Files>, seed: u64) -> Result<Outcome> {
    let data = Data {
        matrix: &std::path::absolute(&options.matrix)?,
        uplink_trace: &std::path::absolute(&options.uplink_trace)?,
        downlink_trace: &std::path::absolute(&options.downlink_trace)?,
    };
    let keys = generate::scenario(seed, options.server, data);
    let name = format!("{}-{seed}", if options.server { "server" } else { "p2p" });
    let load = |keys| Scenario::new(Source::from_value(name.clone(), keys), files.clone());
    let scenario = load(keys.clone())?;

    // ANGEL gets whichever reading of its paper suits this network best.
    let mut other_readings = Vec::new();
    for [probing, tested] in OTHER_READINGS.into_iter().filter(|_| !options.server) {
        let mut reread = keys.clone();
        reread["game"]["probing"] = probing.into();
        reread["game"]["tested"] = tested.into();
        other_readings.push(load(reread)?);
    }

    let kept = options
        .keep
        .as_ref()
        .map(|folder| folder.join(&name).with_extension("json"));
    let rivals = match kept {
        Some(path) if path.exists() => serde_json::from_slice(&std::fs::read(path)?)?,
        Some(path) => {
            let rivals = rivals(&scenario, &other_readings)?;
            std::fs::write(path.with_extension("yaml"), keys.to_string())?;
            std::fs::write(path, serde_json::to_vec(&rivals)?)?;
            rivals
        }
        None => rivals(&scenario, &other_readings)?,
    };

    let ours = late_pct(&scenario, scenario.modes()[2])?;
    Ok(Outcome { seed, rivals, ours })
}

fn print_row(name: &str, outcomes: &[&Outcome]) {
    let estimate =
        |of: fn(&Outcome) -> f64| Estimate::of(&Vec::from_iter(outcomes.iter().map(|it| of(it))));
    let mean = |of| estimate(of).map_or(f64::NAN, |it| it.mean);
    let change = estimate(|it| it.ours - it.better_rival()).map_or("-".into(), |it| it.show());
    let worse = outcomes.iter().filter(|it| it.is_clearly_worse()).count();

    println!(
        "| {name} | {:.1} | {:.1} | {:.1} | {:.1} | {change} | {worse} of {} |",
        mean(|it| it.rivals.plain),
        mean(|it| it.rivals.published),
        mean(|it| it.ours),
        mean(|it| it.rivals.bound),
        outcomes.len()
    );
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.keep.iter().try_for_each(std::fs::create_dir_all)?;

    let files = Arc::new(Files::new(".".into()));
    let next = AtomicU64::new(options.first);
    let work = || -> Result<Vec<Outcome>> {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let seeds = seeds.take_while(|&seed| seed < options.first + options.count);
        seeds
            .map(|seed| evaluate(&options, &files, seed).with_context(|| format!("network {seed}")))
            .collect()
    };
    let mut outcomes = Vec::new();
    std::thread::scope(|scope| -> Result<()> {
        let workers = Vec::from_iter(
            (0..std::thread::available_parallelism()?.get()).map(|_| scope.spawn(work)),
        );
        for worker in workers {
            outcomes.extend(worker.join().expect("a worker does not panic")?);
        }
        Ok(())
    })?;
    outcomes.sort_by_key(|it| (generate::family_of(it.seed), it.seed));

    println!(
        "| Networks | Plain | Published | Ours | Bound | Ours less the better rival | Clearly worse |"
    );
    println!("|---|---|---|---|---|---|---|");
    for family in
        outcomes.chunk_by(|a, b| generate::family_of(a.seed) == generate::family_of(b.seed))
    {
        for outcome in family.iter().filter(|_| options.each) {
            print_row(&outcome.seed.to_string(), &[outcome]);
        }
        print_row(
            FAMILIES[generate::family_of(family[0].seed)].0,
            &Vec::from_iter(family),
        );
    }
    print_row("All", &Vec::from_iter(&outcomes));

    let sum = |of: fn(&Outcome) -> f64| outcomes.iter().map(of).sum::<f64>();
    let closed =
        sum(|it| it.rivals.published - it.ours) / sum(|it| it.rivals.published - it.rivals.bound);
    println!(
        "\nOurs closes {:.0}% of the distance from the published mode to the bound.",
        100.0 * closed
    );
    Ok(())
}
