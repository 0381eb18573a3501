//! The command line.

mod check;
mod doctor;
mod extract;
mod live;
mod play;
mod reproduce;
mod results;
mod run;
mod shell;
mod tunnel;

use std::io::Write;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::backend::Backend;
use crate::backend::live::{node, worker};
use crate::campaign::{Jobs, Request};
use crate::console::say;
use crate::console::{said, warn};
use crate::report::table::Table;
use crate::scenario::{self, Setting, Source, shipped};
use crate::units::Span;

const BAD_INPUT: i32 = 2;

/// Runs real programs on real sockets across an emulated network, many times, and says what changed.
#[derive(Parser)]
#[command(
    name = "laglab",
    version,
    after_help = "Start with `laglab run wired`, or `laglab init ping` for your own programs.\n\n\
    Exit status: 0 fine; 1 a regression, a failed expectation or a failed program; 2 bad input, or a machine that \
    cannot run this; 3 inconclusive."
)]
enum Command {
    /// Run every trial of a scenario, print a table and write a result folder
    Run(run::Run),
    /// Bring a scenario's network and programs up, and give a shell or run a command on one host
    Shell(shell::Shell),
    /// Make an event now, in a running network
    Ctl(live::Ctl),
    /// Give a shell or run a command on a host of a network that `shell --name` has brought up
    Attach(live::Attach),
    /// Validate a scenario, and print its links, its trials and the time that they will take
    Check(check::Check),
    /// Show the shipped scenarios
    List,
    /// Write a copy of a shipped scenario to edit
    Init {
        /// The shipped scenario
        name: String,
        /// Where to write it [default: NAME.yaml]
        file: Option<PathBuf>,
    },
    /// Draw the report again from stored results, or merge shards into --out
    Report(results::Report),
    /// Judge whether NEW is worse than BASE
    Compare(results::Compare),
    /// Draw a page of how the metrics of several runs have moved
    Trend(results::Trend),
    /// Draw one figure from stored results as SVG, PNG or PDF, sized for a paper's column
    Plot(extract::Plot),
    /// Print a table of stored results as Markdown or LaTeX
    Table(extract::Tabulate),
    /// Run the papers' experiments, and set their figures beside ours
    Reproduce(reproduce::Reproduce),
    /// Play the sample game in this terminal
    Play(play::Play),
    /// Join machines into a small virtual LAN, encrypted and routed by `adaptive`
    Tunnel(tunnel::Tunnel),
    /// Try each step of set-up, and name the cause and remedy of any that fails
    Doctor,
    /// Print shell completions, the man page or the scenarios' JSON Schema
    #[command(subcommand)]
    Generate(Generate),
}

#[derive(Subcommand)]
enum Generate {
    /// Completions for a shell
    Completions { shell: clap_complete::Shell },
    /// The man page
    Man,
    /// The JSON Schema of scenario files
    Schema,
}

/// A scenario and the changes to it that every command takes.
#[derive(Args)]
struct ScenarioArgs {
    /// A scenario file, a shipped scenario's name, or a stored run's manifest.json
    scenario: String,
    /// Set any scenario key; several values sweep it. Example: links.a-b.loss=1%,5%
    #[arg(long, value_name = "KEY=V1,V2")]
    set: Vec<Setting>,
    /// The seed of every draw
    #[arg(long)]
    seed: Option<u64>,
    /// What carries the packets [default: pipe]
    #[arg(long, ignore_case = true)]
    backend: Option<Backend>,
    /// Write a packet capture for each host
    #[arg(long)]
    pcap: bool,
}

/// The options that decide which trials there are, and how many run at once.
#[derive(Args)]
struct CampaignArgs {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The modes of the game or the overlay: p2p, angel, adaptive, server, server-location, server-adaptive
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    mode: Vec<String>,
    /// ANGEL's probe intervals
    #[arg(long, value_name = "100ms,200ms", value_delimiter = ',')]
    probe_interval: Vec<String>,
    /// Trials of each combination
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// How long each trial lasts, such as 30s
    #[arg(long, value_name = "T")]
    duration: Option<String>,
    /// Judge the other values of this swept key against this one
    #[arg(long, value_name = "KEY=VALUE")]
    baseline: Option<Setting>,
    /// Trials at once; `auto` measures how many with programs fit [default: as many as the machine carries faithfully; 1 with programs or TCP traffic]
    #[arg(long, value_name = "N|auto")]
    jobs: Option<Jobs>,
}

fn setting(key: &str, values: impl IntoIterator<Item = impl ToString>) -> Option<Setting> {
    let values: Vec<_> = values
        .into_iter()
        .map(|value| scenario::parse_value(key, &value.to_string()))
        .collect();
    (!values.is_empty()).then(|| Setting {
        key: key.into(),
        values,
    })
}

impl ScenarioArgs {
    fn request(&self) -> Request {
        let settings = self
            .set
            .iter()
            .cloned()
            .chain(setting("seed", self.seed))
            .collect();
        Request {
            scenario: self.scenario.clone(),
            settings,
            protocol_settings: Vec::new(),
            backend: self.backend,
            pcap: self.pcap,
            baseline: None,
        }
    }
}

impl CampaignArgs {
    fn request(&self) -> Request {
        let mut request = self.scenario.request();
        let of_protocol = [
            setting("modes", &self.mode),
            setting("probe_interval", &self.probe_interval),
        ];
        request
            .protocol_settings
            .extend(of_protocol.into_iter().flatten());

        let named = [
            setting("repeat", self.repeat),
            setting("duration", &self.duration),
        ];
        request.settings.extend(named.into_iter().flatten());
        request.baseline.clone_from(&self.baseline);
        request
    }
}

fn parse_span(text: &str) -> Result<Span, String> {
    Span::try_from(serde_json::Value::from(text))
}

/// Raised by the first Ctrl-C or SIGTERM. A second ends the process at once.
fn interruption() -> Result<Arc<AtomicBool>> {
    let raised = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 130, raised.clone())?;
        signal_hook::flag::register(signal, raised.clone())?;
    }
    Ok(raised)
}

/// Returns the exit status.
pub fn main() -> i32 {
    // Caught, a cap on file size is an error that names the file, as a full disk is.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    let role = std::env::args_os().nth(1).unwrap_or_default();
    let status = if role == worker::ROLE {
        let _ = nix::sys::prctl::set_name(c"laglab-trial");
        worker::main()
    } else if role == node::ROLE {
        let _ = nix::sys::prctl::set_name(c"laglab-node");
        node::main()
    } else {
        Command::try_parse().map_or_else(explain_usage, dispatch)
    };
    status.unwrap_or_else(|error| {
        warn(format!("error: {error:#}"));
        BAD_INPUT
    })
}

/// Prints the help or the error that clap has for these arguments.
fn explain_usage(usage: clap::Error) -> Result<i32> {
    let printed = usage.print();
    if !usage.use_stderr() {
        said(printed)?;
    }
    Ok(usage.exit_code())
}

fn dispatch(command: Command) -> Result<i32> {
    match command {
        Command::Run(run) => return run.execute(),
        Command::Shell(shell) => return shell.execute(),
        Command::Attach(attach) => return attach.execute(),
        Command::Ctl(ctl) => ctl.execute()?,
        Command::Report(report) => return report.execute(),
        Command::Compare(compare) => return compare.execute(),
        Command::Reproduce(reproduce) => return reproduce.execute(),
        Command::Play(play) => return play.execute(),
        Command::Tunnel(tunnel) => return tunnel.execute(),
        Command::Doctor => return doctor::execute(),
        Command::Check(check) => check.execute()?,
        Command::Trend(trend) => trend.execute()?,
        Command::Plot(plot) => plot.execute()?,
        Command::Table(table) => table.execute()?,
        Command::List => list()?,
        Command::Init { name, file } => init(&name, file)?,
        Command::Generate(what) => generate(what)?,
    }
    Ok(0)
}

fn list() -> Result<()> {
    let row = |&(name, text): &(&str, &str)| {
        Ok(vec![
            name.into(),
            Source::parse(name.into(), text)?.value["description"]
                .as_str()
                .unwrap_or_default()
                .into(),
        ])
    };
    say(Table::new(
        ["scenario", "what it is"],
        shipped::SHIPPED
            .iter()
            .map(row)
            .collect::<Result<Vec<_>>>()?,
    )
    .text())?;
    Ok(())
}

fn schema() -> Result<String> {
    Ok(serde_json::to_string_pretty(&schemars::schema_for!(
        scenario::Spec
    ))?)
}

fn init(name: &str, file: Option<PathBuf>) -> Result<()> {
    const SCHEMA: &str = "laglab.schema.json";
    let advice = || {
        format!(
            "no shipped scenario is called `{name}`; {}",
            crate::text::suggest(name, shipped::SHIPPED.iter().map(|it| it.0))
        )
    };
    let text = shipped::text_of(name).with_context(advice)?;
    let path = file.unwrap_or_else(|| format!("{name}.yaml").into());
    let mut copy = std::fs::File::create_new(&path)
        .with_context(|| format!("cannot create {}; give another file name", path.display()))?;
    write!(copy, "# yaml-language-server: $schema={SCHEMA}\n{text}")?;
    crate::store::write_file(&path.with_file_name(SCHEMA), schema()?)?;
    say(format!(
        "Wrote {0}, and {SCHEMA} for your editor. Next: laglab run {0}",
        path.display()
    ))?;
    Ok(())
}

fn generate(what: Generate) -> Result<()> {
    let mut text = Vec::new();
    let mut command = Command::command();
    match what {
        Generate::Completions { shell } => {
            clap_complete::generate(shell, &mut command, "laglab", &mut text)
        }
        Generate::Schema => text = schema()?.into(),
        Generate::Man => {
            clap_mangen::Man::new(command.clone()).render(&mut text)?;
            // One page holds every command's options, so that there is one file to install.
            for inner in command.get_subcommands() {
                let page = clap_mangen::Man::new(inner.clone());
                let mut parts = Vec::new();
                page.render_description_section(&mut parts)?;
                page.render_options_section(&mut parts)?;
                let parts = String::from_utf8(parts)?
                    .replace(".SH DESCRIPTION\n", "")
                    .replace(".SH OPTIONS\n", "");
                write!(
                    text,
                    ".SH \"LAGLAB {}\"\n{parts}",
                    inner.get_name().to_uppercase()
                )?;
            }
        }
    }
    say(String::from_utf8(text)?.trim_end())?;
    Ok(())
}
