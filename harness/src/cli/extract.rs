//! The commands that take one thing out of a run for a paper: `plot` and `table`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};

use crate::analysis::Summary;
use crate::analysis::quantity::Quantity;
use crate::console::say;
use crate::network::{FlowFigures, LinkFigures};
use crate::report::chart::{Pen, Scale};
use crate::report::draw::export::{Format, POINTS_PER_INCH};
use crate::report::draw::text;
use crate::report::figure::{Content, Figure};
use crate::report::figures::Figures;
use crate::report::figures::means::{Means, title_of};
use crate::report::figures::shown::Shown;
use crate::report::table::Table;
use crate::report::{network, tables};
use crate::scenario::Setting;
use crate::store::{Folder, Stored};
use crate::text::suggest;

/// Captions in two-column papers are set in about this size.
const TEXT_POINTS: f64 = 7.5;
/// What publishers ask of line art.
const DOTS_PER_INCH: f64 = 600.0;
const WIDTHS_INCHES: std::ops::RangeInclusive<f64> = 2.0..=12.0;

/// A stored run, or a part of it.
#[derive(Args)]
struct Selection {
    /// A result folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Keep only these values of a key. Example: mode=p2p,adaptive
    #[arg(long = "where", value_name = "KEY=V1,V2")]
    kept: Vec<Setting>,
}

struct Selected {
    folder: Folder,
    trials: Vec<Stored>,
    summary: Summary,
}

impl Selection {
    fn read(&self) -> Result<Selected> {
        let folder = Folder::open(&self.folder)?;
        let manifest = &folder.manifest;
        let trials = folder.trials()?;
        let mut summary = Summary::of(manifest, &trials, None);

        for Setting { key, values } in &self.kept {
            let axis = manifest.find_axis(key).context("--where")?;
            let values = values.iter().map(|value| manifest.find_value(axis, value));
            let values: Vec<_> = values.collect::<Result<_>>().context("--where")?;

            // A mode that does not read the key is the same at each of its values.
            summary.retain(manifest, |group| {
                let own = group.combination.value_of(axis);
                own.is_none_or(|own| values.contains(&own))
            });
        }
        ensure!(
            summary.combinations.iter().any(|group| group.valid > 0),
            "{} has no valid trial to show",
            self.folder.display()
        );
        Ok(Selected {
            folder,
            trials,
            summary,
        })
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Subject {
    #[value(alias = "hosts")]
    Host,
    #[value(alias = "flows")]
    Flow,
    #[value(alias = "links")]
    Link,
}

/// What `--x` or `--by` names.
#[derive(Clone, Copy, PartialEq)]
enum Dimension {
    Factor(usize),
    Subject(Subject),
}

impl Selected {
    fn dimension(&self, name: &str) -> Result<Dimension> {
        if let Ok(subject) = Subject::from_str(name, true) {
            return Ok(Dimension::Subject(subject));
        }
        let axis = self.folder.manifest.find_axis(name)?;
        let factor = self.summary.design.factor(axis);
        let factor = factor.with_context(|| format!("`{axis}` has only one value here"))?;
        Ok(Dimension::Factor(factor))
    }

    /// The name as the tables have it, among the metrics of this kind of subject.
    fn metric(&self, name: &str, subject: Option<Subject>) -> Result<String> {
        let groups = self.summary.combinations.iter();
        let known: BTreeSet<&str> = match subject {
            None => groups
                .flat_map(|it| it.metrics.keys())
                .map(String::as_str)
                .collect(),
            Some(Subject::Host) => {
                let hosts = groups.flat_map(|it| it.hosts.values());
                hosts.flat_map(|it| it.keys()).map(String::as_str).collect()
            }
            Some(Subject::Flow) => FlowFigures::default().named().map(|it| it.0).into(),
            Some(Subject::Link) => LinkFigures::default().named().map(|it| it.0).into(),
        };

        let exact = known.get(name);
        let found = exact.or_else(|| known.iter().find(|it| it.eq_ignore_ascii_case(name)));
        found.map(|&it| it.to_owned()).with_context(|| {
            format!(
                "no trial here has `{name}`; {}",
                suggest(name, known.iter().copied())
            )
        })
    }

    fn quantities(&self, name: &str, subject: Option<Subject>) -> Result<Vec<Quantity>> {
        let summary = &self.summary;
        let metric = self.metric(name, subject)?;
        let quantities = match subject {
            None => vec![Quantity::named(summary, &metric)],
            Some(Subject::Host) => Quantity::named(summary, &metric).on_each_host(summary),
            Some(Subject::Flow) => Quantity::of_flows(summary, &metric, usize::MAX),
            Some(Subject::Link) => Quantity::of_links(summary, &metric),
        };
        ensure!(
            !quantities.is_empty(),
            "this run has no such flow or bottleneck"
        );
        Ok(quantities)
    }
}

#[derive(Args)]
pub struct Plot {
    #[command(flatten)]
    selection: Selection,
    /// What runs along the axis: mode, variant, probe_interval, a swept key, host, flow or link [default: each combination]
    #[arg(long, value_name = "KEY")]
    x: Option<String>,
    /// The metric, as summary.csv names it; several in one unit get a series each
    #[arg(
        long,
        value_name = "METRIC",
        value_delimiter = ',',
        required_unless_present = "figure"
    )]
    y: Vec<String>,
    /// What gets a series each, named as for --x. Any other key gets a panel for each value
    #[arg(long, value_name = "KEY", requires = "x")]
    by: Option<String>,
    /// Draw one of the report's figures instead, by its name under plots/
    #[arg(long, value_name = "NAME", conflicts_with_all = ["x", "y", "by"])]
    figure: Option<String>,
    /// The file to write, which ends in .svg, .png or .pdf
    #[arg(long, value_name = "FILE", default_value = "plot.pdf")]
    out: PathBuf,
    /// In in, cm, mm or pt. The default is one column of a two-column paper
    #[arg(long, value_name = "LENGTH", default_value = "3.33in", value_parser = inches)]
    width: f64,
    /// [default: log where the range is wide]
    #[arg(long, value_name = "SCALE", ignore_case = true)]
    x_scale: Option<ScaleChoice>,
    /// [default: log where the range is wide]
    #[arg(long, value_name = "SCALE", ignore_case = true)]
    y_scale: Option<ScaleChoice>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ScaleChoice {
    Linear,
    Log,
}

fn inches(text: &str) -> Result<f64, String> {
    const PER_INCH: [(&str, f64); 4] = [
        ("in", 1.0),
        ("cm", 2.54),
        ("mm", 25.4),
        ("pt", POINTS_PER_INCH),
    ];

    let text = text.to_lowercase();
    let in_unit = |(unit, per_inch): (&str, f64)| {
        Some(text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok()? / per_inch)
    };
    let inches = PER_INCH.into_iter().find_map(in_unit);
    inches
        .filter(|inches| WIDTHS_INCHES.contains(inches))
        .ok_or_else(|| "expected a width from 2in to 12in, such as 3.33in or 85mm".into())
}

impl Plot {
    pub fn execute(self) -> Result<()> {
        let format = Format::of(&self.out, DOTS_PER_INCH).context("--out")?;
        let selected = self.selection.read()?;
        let mut figure = match &self.figure {
            Some(name) => of_report(&selected, name)?,
            None => self.of_means(&selected)?,
        };
        self.set_scales(&mut figure)?;

        let width_pt = self.width * POINTS_PER_INCH;
        let drawing = figure.bare(width_pt * text::SIZE / TEXT_POINTS);
        drawing.save(&self.out, format, width_pt)?;
        say(format!(
            "Wrote {}. {}. {}",
            self.out.display(),
            figure.title,
            figure.caption
        ))
    }

    fn of_means(&self, selected: &Selected) -> Result<Figure> {
        use Dimension::{Factor, Subject};

        let summary = &selected.summary;
        let dimension =
            |name: &Option<String>| name.as_deref().map(|it| selected.dimension(it)).transpose();
        let x = dimension(&self.x).context("--x")?;
        let by = dimension(&self.by).context("--by")?;
        ensure!(by.is_none() || x != by, "--x and --by name the same thing");

        let subject = match (x, by) {
            (Some(Subject(_)), Some(Subject(_))) => {
                bail!("only one of --x and --by can be host, flow or link")
            }
            (Some(Subject(subject)), _) | (_, Some(Subject(subject))) => Some(subject),
            _ => None,
        };
        let by = by.and_then(|by| {
            if let Factor(factor) = by {
                Some(factor)
            } else {
                None
            }
        });
        if let Some(factor) = by.map(|it| &summary.design.factors[it]) {
            ensure!(
                factor.levels.len() <= Pen::COUNT,
                "--by: `{}` has more than {} values, which could not be told apart; choose some with --where",
                factor.key,
                Pen::COUNT
            );
        }

        let quantities = self.y.iter().map(|name| selected.quantities(name, subject));
        let quantities = quantities
            .collect::<Result<Vec<_>>>()
            .context("--y")?
            .concat();
        ensure!(
            self.y.len() == 1 || (matches!(x, Some(Factor(_))) && self.by.is_none()),
            "several metrics need a swept key as --x, and no --by"
        );
        ensure!(
            quantities.iter().all(|it| it.unit == quantities[0].unit),
            "--y: these metrics are in different units; draw each by itself"
        );

        let means = match x {
            None => Means::by_combination(summary, &quantities[0]),
            Some(Factor(x)) => Means::against(summary, &quantities, x, by),
            Some(Subject(_)) => Means::by_subject(summary, &quantities, by),
        };
        let figure = means.figure(summary, String::new(), title_of(&quantities));
        figure.context("no trial here has that figure")
    }

    fn set_scales(&self, figure: &mut Figure) -> Result<()> {
        let Content::Chart(chart) = &mut figure.content else {
            return Ok(());
        };
        let points = || chart.series().flat_map(|series| series.known());
        let are_positive = [points().all(|it| it.x > 0.0), points().all(|it| it.y > 0.0)];

        let axes = [
            ("--x-scale", &mut chart.x, self.x_scale),
            ("--y-scale", &mut chart.y, self.y_scale),
        ];
        for ((option, axis, choice), is_positive) in axes.into_iter().zip(are_positive) {
            let Some(choice) = choice else { continue };
            ensure!(
                !matches!(axis.scale, Scale::Categories(_)),
                "{option}: that axis has names, not numbers"
            );
            ensure!(
                is_positive || choice == ScaleChoice::Linear,
                "{option}: a log scale cannot show the values of zero or less that `{}` has",
                axis.name
            );
            axis.scale = match choice {
                ScaleChoice::Linear => Scale::Linear,
                ScaleChoice::Log => Scale::Log,
            };
        }
        Ok(())
    }
}

fn of_report(selected: &Selected, name: &str) -> Result<Figure> {
    let shown = Shown::read(&selected.folder, &selected.trials, &selected.summary)?;
    let Figures { lead, sections } = Figures::of(&shown);
    let mut figures = Vec::from_iter(
        lead.into_iter()
            .chain(sections.into_iter().flat_map(|it| it.figures)),
    );

    let place = figures
        .iter()
        .position(|figure| figure.name == name)
        .with_context(|| {
            let advice = suggest(name, figures.iter().map(|figure| figure.name.as_str()));
            format!("--figure: the report has no `{name}`; {advice}")
        })?;
    Ok(figures.swap_remove(place))
}

#[derive(Args)]
pub struct Tabulate {
    #[command(flatten)]
    selection: Selection,
    /// The metrics, as summary.csv names them [default: the report's main ones]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Give each host, flow or link a row
    #[arg(long, ignore_case = true)]
    by: Option<Subject>,
    #[arg(long, default_value = "markdown", ignore_case = true)]
    format: TableFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum TableFormat {
    #[value(alias = "md")]
    Markdown,
    /// For the package booktabs
    #[value(alias = "tex")]
    Latex,
}

impl Tabulate {
    pub fn execute(self) -> Result<()> {
        let table = self.table(&self.selection.read()?)?;
        ensure!(!table.rows.is_empty(), "this run has no such figures");

        let text = match self.format {
            TableFormat::Markdown => table.markdown(),
            TableFormat::Latex => table.latex(),
        };
        say(text.trim_end())
    }

    fn table(&self, selected: &Selected) -> Result<Table> {
        let (manifest, summary) = (&selected.folder.manifest, &selected.summary);
        let columns = self
            .columns
            .iter()
            .map(|name| selected.metric(name, self.by));
        let columns: Vec<_> = columns.collect::<Result<_>>().context("--columns")?;
        let given = Vec::from_iter(columns.iter().map(String::as_str));
        let or = |usual: &[&'static str]| {
            if given.is_empty() {
                usual.to_vec()
            } else {
                given.clone()
            }
        };

        Ok(match self.by {
            None if given.is_empty() => tables::headline(summary),
            None => tables::labelled(summary, &given),
            Some(Subject::Host) if given.is_empty() => {
                tables::by_host(manifest, summary, &summary.users_metrics())
            }
            Some(Subject::Host) => tables::by_host(manifest, summary, &given),
            Some(Subject::Flow) => network::flows(summary, &or(&network::FLOW_COLUMNS)),
            Some(Subject::Link) => network::bottlenecks(summary, &or(&network::LINK_COLUMNS)),
        })
    }
}
