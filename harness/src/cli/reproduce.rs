//! `laglab reproduce`.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use maud::html;

use super::interruption;
use super::run::{INTERRUPTED, run_into};
use crate::analysis::{Summary, Verdict};
use crate::backend::Backend;
use crate::campaign::{Ending, Jobs, Plan, Request};
use crate::console::say;
use crate::console::warn;
use crate::report::papers::{self, Reproduction};
use crate::report::{self, page};
use crate::store::{Folder, write_file};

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
}

impl Reproduce {
    pub fn execute(self) -> Result<i32> {
        let (out, interrupt) = (
            self.out
                .clone()
                .map_or_else(|| Folder::fresh_path("reproduce"), Ok)?,
            interruption()?,
        );
        let mut session = Session {
            options: &self,
            interrupt: &interrupt,
            verdict: Verdict::Pass,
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
            let reproduction = match experiment {
                Experiment::Wired => session
                    .angel(&name, &out, "0s")?
                    .as_ref()
                    .map(papers::wired),
                // By then the slowest interval has had three windows.
                Experiment::Wireless => session
                    .angel(&name, &out, "18s")?
                    .as_ref()
                    .map(papers::wireless),
                Experiment::Location => session.location(&out.join(&name))?,
            };
            let Some(reproduction) = reproduction else {
                warn(format!(
                    "Interrupted. Run the same command with `--out {}` for the rest.",
                    out.display()
                ));
                return Ok(INTERRUPTED);
            };
            publish(&name, &reproduction, &out.join(&name))?;
        }
        Ok(session.verdict as i32)
    }
}

impl Session<'_> {
    /// `None` if it was interrupted.
    fn run(
        &mut self,
        scenario: &str,
        usual: Backend,
        settings: &[&str],
        out: &Path,
    ) -> Result<Option<Summary>> {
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
            backend: self.options.backend.or(Some(usual)),
            pcap: false,
            baseline: None,
        })?;
        let (folder, ending) = run_into(
            &plan,
            out,
            self.options.jobs.unwrap_or_default(),
            self.interrupt,
        )?;
        let summary = report::write(&folder, &folder.trials()?, report::Options::default())?;
        self.verdict = Verdict::worst([self.verdict, summary.verdict]);
        Ok((ending == Ending::Finished).then_some(summary))
    }

    fn angel(&mut self, name: &str, out: &Path, measure_from: &str) -> Result<Option<Summary>> {
        let intervals =
            "game.probe_interval=100ms,200ms,300ms,400ms,500ms,600ms,700ms,800ms,900ms,1000ms";
        let duration = if self.options.full {
            "duration=10min"
        } else {
            "duration=45s"
        };
        self.run(
            name,
            Backend::Pipe,
            &[
                intervals,
                "repeat=15",
                duration,
                &format!("measure_from={measure_from}"),
            ],
            &out.join(name),
        )
    }

    fn location(&mut self, out: &Path) -> Result<Option<Reproduction>> {
        let (few, some) = if self.options.full {
            ("repeat=50", "repeat=150")
        } else {
            ("repeat=8", "repeat=30")
        };
        let (sizes, ours, brief) = (
            "generate.players=20,40,60,80,100",
            "game.modes=server-location",
            "duration=4s",
        );
        let mut runs = vec![
            (
                "sizes",
                vec![sizes, few, brief, "game.procedure=time-constraint"],
            ),
            ("twenty", vec![ours, "repeat=150"]),
            ("rules-by-size", vec![ours, sizes, few, "duration=5s"]),
        ];
        let assumptions = [
            "game.virtually_close=125,500,1000",
            "game.field_of_view=180,360",
            "game.physically_close=10ms,50ms",
            "game.limit=80ms,150ms",
        ];
        runs.extend(assumptions.map(|setting| {
            (
                &setting["game.".len()..setting.find('=').unwrap_or_default()],
                vec![ours, setting, some],
            )
        }));
        let mut summaries = Vec::new();
        for (name, settings) in runs {
            let Some(summary) = self.run("location", Backend::Sim, &settings, &out.join(name))?
            else {
                return Ok(None);
            };
            summaries.push(summary);
        }
        Ok(Some(papers::location(
            &summaries[0],
            &summaries[1],
            &summaries[2..],
        )))
    }
}

fn publish(
    name: &str,
    Reproduction {
        claims,
        more,
        figures,
    }: &Reproduction,
    out: &Path,
) -> Result<()> {
    let svgs = report::save_all(&figures.iter().collect::<Vec<_>>(), &out.join("figures"))?;
    let rule = "A figure counts as reproduced within a quarter of the paper's, and as calibrated where our links were set to give it.";
    let extra = more
        .as_ref()
        .map(|(title, table)| format!("\n## {title}\n\n{}", table.markdown()))
        .unwrap_or_default();
    let images: String = figures
        .iter()
        .map(|figure| format!("\n![{}](figures/{}.svg)\n", figure.title, figure.name))
        .collect();
    write_file(
        &out.join("claims.md"),
        format!("# {name}\n\n{rule}\n\n{}{extra}{images}", claims.markdown()),
    )?;
    let body = html! {
        p.quiet { (rule) }
        (claims.html())
        @if let Some((title, table)) = more { h2 { (title) } (table.html()) }
        h2 { "Figures" }
        (page::gallery(figures.iter().zip(&svgs)))
    };
    write_file(
        &out.join("claims.html"),
        page::page(&format!("Reproducing {name}"), body),
    )?;
    let brief = report::table::Table::new(
        &claims.header[..4],
        claims.rows.iter().map(|row| row[..4].to_vec()),
    );
    say(brief.text())?;
    if let Some((_, table)) = more {
        say(table.text())?;
    }
    say(format!(
        "Reasons and figures: {}",
        out.join("claims.html").display()
    ))?;
    Ok(())
}
