//! `laglab reproduce`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};

use super::interruption;
use super::run::{INTERRUPTED, run_into};
use crate::analysis::{Summary, Verdict};
use crate::backend::Backend;
use crate::campaign::{Ending, Jobs, Plan, Request};
use crate::console::say;
use crate::console::warn;
use crate::report;
use crate::report::claims::{self, Method};
use crate::report::papers::{self, Alternative, LocationRuns, Reproduction};
use crate::report::table::Table;
use crate::store::Folder;

const INTERVALS: &str =
    "game.probe_interval=100ms,200ms,300ms,400ms,500ms,600ms,700ms,800ms,900ms,1000ms";
/// By then the slowest interval has had three windows.
const ONCE_CONVERGED: &str = "measure_from=18s";

/// A way to read the ANGEL paper.
struct Reading {
    name: &'static str,
    probing: &'static str,
    tested: &'static str,
}

const READINGS: [Reading; 4] = [
    Reading {
        name: "ours",
        probing: "overlapping",
        tested: "path-in-use",
    },
    Reading {
        name: "probes in turn",
        probing: "in-turn",
        tested: "path-in-use",
    },
    Reading {
        name: "found path tested",
        probing: "overlapping",
        tested: "path-found",
    },
    Reading {
        name: "both",
        probing: "in-turn",
        tested: "path-found",
    },
];

#[derive(Clone, Copy, ValueEnum)]
enum Experiment {
    Wired,
    Wireless,
    Location,
}

#[derive(Args)]
pub struct Reproduce {
    /// Which experiment [default: all three]
    experiment: Option<Experiment>,
    /// Use the papers' own method, such as ten minutes a trial; otherwise each takes about a minute
    #[arg(long)]
    full: bool,
    /// What carries the packets [default: pipe; for location, sim]
    #[arg(long)]
    backend: Option<Backend>,
    /// The seed of every draw
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Trials at once
    #[arg(long, value_name = "N")]
    jobs: Option<Jobs>,
    /// The folder, which gets one for each experiment. The same command takes up where it stopped [default: results/reproduce-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

struct Session<'a> {
    options: &'a Reproduce,
    interrupt: &'a AtomicBool,
    verdict: Verdict,
    /// The folder of the experiment under way, and its runs so far.
    folder: PathBuf,
    runs: Vec<claims::Run>,
}

impl Reproduce {
    pub fn execute(self) -> Result<i32> {
        let out = self
            .out
            .clone()
            .map_or_else(|| Folder::fresh_path("reproduce"), Ok)?;
        let interrupt = interruption()?;
        let mut session = Session {
            options: &self,
            interrupt: &interrupt,
            verdict: Verdict::Pass,
            folder: PathBuf::new(),
            runs: Vec::new(),
        };
        for experiment in self
            .experiment
            .as_ref()
            .map_or(Experiment::value_variants(), std::slice::from_ref)
        {
            let name = experiment
                .to_possible_value()
                .map(|value| value.get_name().to_owned())
                .unwrap_or_default();
            let folder = out.join(&name);
            session.folder.clone_from(&folder);
            let reproduction = match experiment {
                Experiment::Wired => session.wired(&folder),
                Experiment::Wireless => session.wireless(&folder),
                Experiment::Location => session.location(&folder),
            };
            if reproduction.is_err() && interrupt.load(Ordering::Relaxed) {
                warn(format!(
                    "Interrupted. Run the same command with `--out {}` for the rest.",
                    out.display()
                ));
                return Ok(INTERRUPTED);
            }

            let method = Method {
                command: self.command(&name),
                is_full: self.full,
                runs: std::mem::take(&mut session.runs),
            };
            let reproduction = reproduction?;
            claims::write(&name, &reproduction, &method, &folder)?;
            print(&reproduction, &folder)?;
        }
        Ok(session.verdict as i32)
    }

    /// With only the options that bear on the figures.
    fn command(&self, experiment: &str) -> String {
        let mut command = format!("laglab reproduce {experiment} --seed {}", self.seed);
        if let Some(backend) = self.backend {
            command += &format!(" --backend {backend}");
        }
        if self.full {
            command += " --full";
        }
        command
    }
}

impl Session<'_> {
    fn run(
        &mut self,
        scenario: &str,
        backend: Backend,
        settings: &[&str],
        out: &Path,
    ) -> Result<Summary> {
        let seed = format!("seed={}", self.options.seed);
        let settings = settings
            .iter()
            .chain([&seed.as_str()])
            .map(|text| text.parse().map_err(|why: String| anyhow!(why)))
            .collect::<Result<_>>()?;
        // A file of the same name in this folder must not stand in for the paper's scenario.
        let plan = Plan::new(&Request {
            scenario: format!("shipped:{scenario}"),
            settings,
            backend: Some(backend),
            ..Request::default()
        })?;
        let (folder, ending) = run_into(
            &plan,
            out,
            self.options.jobs.unwrap_or_default(),
            self.interrupt,
        )?;
        let summary = report::write(&folder, &folder.trials()?, report::Options::default())?;
        self.verdict = Verdict::worst([self.verdict, summary.verdict]);
        ensure!(ending == Ending::Finished, "interrupted");

        self.runs.push(claims::Run {
            folder: out.strip_prefix(&self.folder)?.display().to_string(),
            valid: summary.combinations.iter().map(|it| it.valid).sum(),
            manifest: folder.manifest,
        });
        Ok(summary)
    }

    fn angel(
        &mut self,
        scenario: &str,
        backend: Backend,
        settings: &[&str],
        out: &Path,
    ) -> Result<Summary> {
        let duration = if self.options.full {
            "duration=10min"
        } else {
            "duration=45s"
        };
        self.run(
            scenario,
            backend,
            &[&["repeat=15", duration], settings].concat(),
            out,
        )
    }

    fn readings(
        &mut self,
        scenario: &str,
        measure_from: &str,
        out: &Path,
    ) -> Result<Vec<Alternative>> {
        let run = |Reading {
                       name,
                       probing,
                       tested,
                   }| {
            let keys = [
                format!("game.probing={probing}"),
                format!("game.tested={tested}"),
            ];
            let folder = out.join(format!("{scenario}-{probing}-{tested}"));
            let summary = self.angel(
                scenario,
                Backend::Sim,
                &[INTERVALS, measure_from, &keys[0], &keys[1]],
                &folder,
            )?;
            Ok(Alternative { name, summary })
        };
        READINGS.into_iter().map(run).collect()
    }

    fn wired(&mut self, out: &Path) -> Result<Reproduction> {
        let backend = self.options.backend.unwrap_or(Backend::Pipe);
        let from_start = "measure_from=0s";
        let summary = self.angel("wired", backend, &[INTERVALS, from_start], out)?;
        Ok(papers::wired(
            &summary,
            &self.readings("wired", from_start, out)?,
        ))
    }

    fn wireless(&mut self, out: &Path) -> Result<Reproduction> {
        let backend = self.options.backend.unwrap_or(Backend::Pipe);
        let summary = self.angel("wireless", backend, &[INTERVALS, ONCE_CONVERGED], out)?;

        let timeouts = [
            "game.modes=angel",
            "game.probe_interval=200ms",
            "game.probe_timeout=50ms,100ms,200ms,400ms,800ms",
        ];
        let timeouts = self.angel("wireless", Backend::Sim, &timeouts, &out.join("timeouts"))?;
        let readings = self.readings("wireless", ONCE_CONVERGED, out)?;
        let radio = self.readings("wireless-radio", ONCE_CONVERGED, out)?;
        Ok(papers::wireless(&summary, &readings, &timeouts, &radio))
    }

    fn location(&mut self, out: &Path) -> Result<Reproduction> {
        let (few, some) = if self.options.full {
            ("repeat=50", "repeat=150")
        } else {
            ("repeat=8", "repeat=30")
        };
        let sizes = "generate.players=20,40,60,80,100";
        let ours = "game.modes=server-location";
        let backend = self.options.backend.unwrap_or(Backend::Sim);
        let mut run = |name: &str, settings: &[&str]| {
            self.run("location", backend, settings, &out.join(name))
        };

        let mut assumptions = Vec::new();
        for (key, values) in [
            ("virtually_close", "125,500,1000"),
            ("field_of_view", "180,360"),
            ("physically_close", "10ms,50ms"),
            ("limit", "80ms,150ms"),
        ] {
            assumptions.push(run(key, &[ours, &format!("game.{key}={values}"), some])?);
        }
        Ok(papers::location(&LocationRuns {
            time_constraint: run(
                "sizes",
                &[sizes, few, "duration=4s", "game.procedure=time-constraint"],
            )?,
            quality_control: run(
                "quality",
                &[sizes, few, "duration=4s", "game.procedure=quality-control"],
            )?,
            message_exchange: run("rules-by-size", &[ours, sizes, few, "duration=5s"])?,
            twenty: run("twenty", &[ours, "repeat=150"])?,
            assumptions,
        }))
    }
}

fn print(reproduction: &Reproduction, folder: &Path) -> Result<()> {
    // The last column has the reasons, which are too long for a terminal.
    let brief = |row: &Vec<String>| row[..row.len() - 1].to_vec();
    let claims = &reproduction.claims;
    say(Table::new(brief(&claims.header), claims.rows.iter().map(brief)).text())?;

    for (title, table) in &reproduction.more {
        say(format!("{title}\n{}", table.text()))?;
    }
    say(format!(
        "Reasons and figures: {}",
        folder.join(claims::CLAIMS_PAGE).display()
    ))
}
