//! The figures that show what a factor does.

use super::facets::{Facet, Facets, SeriesOf};
use super::means::{MOST_CATEGORIES, Means, axis_of, how_measured, title_of};
use crate::address::slug;
use crate::analysis::Summary;
use crate::analysis::finding::quantities_along;
use crate::analysis::intervals::Choice;
use crate::analysis::quantity::{OVERHEAD, Of, Quantity};
use crate::analysis::stats::{Difference, TWO_SIDED_95};
use crate::report::chart::{Axis, Chart, Datum, Panel, Pen, Scale, Series, Style};
use crate::report::figure::Figure;
use crate::store::PROBE_INTERVAL;
use crate::units::short;

const OF_FLOWS: [&str; 3] = ["mbit", "share_pct", "delay_p95_ms"];
const OF_LINKS: [&str; 3] = ["fairness", "queue_delay_p95_ms", "utilisation_pct"];
const OVERHEAD_PARTS: [&str; 5] = [
    "overhead_payload_pct",
    "overhead_probes_pct",
    "overhead_headers_pct",
    "overhead_relaying_pct",
    "overhead_control_pct",
];

/// The name of the figure of a quantity along a factor.
pub fn name_of(summary: &Summary, factor: usize, quantity: &Quantity) -> String {
    let subject = match quantity.of {
        Of::Flow(_) => "flow-",
        Of::Link(_) => "link-",
        _ => "",
    };
    let key = &summary.design.factors[factor].key;
    format!("{subject}{}-by-{}", slug(&quantity.metric), slug(key))
}

pub fn figures(summary: &Summary, factor: usize) -> Vec<Figure> {
    let mut pooled = quantities_along(summary, factor);
    pooled.retain(|quantity| quantity.of == Of::All);
    pooled.push(Quantity::named(summary, "players_improved"));

    let mut plots = Vec::from_iter(pooled.into_iter().map(|quantity| vec![quantity]));
    let is_of_interval = summary.design.factors[factor].key == PROBE_INTERVAL;
    if !is_of_interval {
        plots.extend(OF_FLOWS.map(|metric| Quantity::of_flows(summary, metric, Pen::COUNT)));
        plots.extend(OF_LINKS.map(|metric| Quantity::of_links(summary, metric)));
    }

    let plots = plots.iter().filter(|quantities| !quantities.is_empty());
    let mut figures = Vec::from_iter(plots.filter_map(|it| figure(summary, factor, it)));
    if summary.design.factors[factor].is_choice() && summary.combinations.len() <= MOST_CATEGORIES {
        figures.splice(0..0, paired_changes(summary));
    }
    if is_of_interval {
        figures.extend(trade_off(summary, factor));
        figures.extend(overhead_parts(summary, factor).figure(
            summary,
            "overhead-parts".into(),
            "Payload overhead and its parts, by probe interval".into(),
        ));
    }
    figures
}

fn figure(summary: &Summary, place: usize, quantities: &[Quantity]) -> Option<Figure> {
    let factor = &summary.design.factors[place];
    let is_by_combination = factor.is_choice() && summary.combinations.len() <= MOST_CATEGORIES / 2;

    let means = match quantities {
        [only] if is_by_combination => Means::by_combination(summary, only),
        _ if is_by_combination => Means::by_subject(summary, quantities, None),
        _ => Means::against(summary, quantities, place, None),
    };
    let title = format!("{}, by {}", title_of(quantities), factor.name);
    means.figure(summary, name_of(summary, place, &quantities[0]), title)
}

/// Each rival's change from its baseline. Trials that share their seeds share their luck, so this can be clear where
/// the means' own intervals overlap.
fn paired_changes(summary: &Summary) -> Option<Figure> {
    let groups = &summary.combinations;
    let quantity = summary.finding.quantity.as_ref()?;
    let mut names = Vec::new();
    let mut series = Vec::new();

    for (place, group) in groups.iter().enumerate().take(MOST_CATEGORIES) {
        let Some(base) = groups
            .iter()
            .position(|it| Some(it.index) == group.baseline)
        else {
            continue;
        };
        let difference =
            Difference::between(&quantity.observe(&groups[base]), &quantity.observe(group));
        let Some(difference) = difference.filter(|it| it.is_paired) else {
            continue;
        };

        let datum = Datum {
            interval: Some(difference.bounds(TWO_SIDED_95)),
            ..Datum::new(names.len() as f64, difference.value)
        };
        series.push(Series::new(
            "",
            group.mode.map_or(Pen::ALONE, Pen::of_mode),
            Style::Dots,
            [datum],
        ));
        names.push(format!(
            "{} against {}",
            summary.name_of(place),
            summary.name_of(base)
        ));
    }

    let unit = if quantity.unit == "%" {
        "points"
    } else {
        quantity.unit
    };
    let y = Axis::new(format!("change in {}", quantity.name()), unit).scaled(Scale::Linear);
    let chart = Chart::new(
        Axis::default().scaled(Scale::Categories(names)),
        y,
        [Panel::new("", series)],
    );
    let caption = "Each point is the mean change between trials on the same seeds, with its 95% interval. \
        A change is clear if that leaves out zero.";
    Figure::chart(
        "paired-changes",
        format!("Change in {}", quantity.name()),
        caption,
        chart,
    )
}

pub fn overhead_parts(summary: &Summary, interval: usize) -> Means {
    let parts = OVERHEAD_PARTS.map(|part| Quantity::named(summary, part));
    let mut means = Means::against(summary, &parts, interval, None);

    // The modes that do not probe at this interval have no place here.
    let probes = |panel: &Panel| panel.series.iter().all(|it| it.style != Style::Level);
    means.chart.panels.retain(probes);
    means
}

fn trade_off(summary: &Summary, interval: usize) -> Option<Figure> {
    let facets = Facets::new(summary, Some(interval), SeriesOf::Subjects);
    let panel = |facet: &Facet| {
        let members = summary.design.along(interval, &facet.curves[0].levels);
        let is_here = |it: &&Choice| members.iter().any(|own| own.combination == it.combination);
        let choices = Vec::from_iter(summary.probe_intervals.iter().filter(is_here));

        let series = |label, pen, style, is_in: fn(&Choice) -> bool| {
            let datum = |choice: &&Choice| {
                let valid = summary.combinations[choice.combination].valid;
                let x = choice.overhead_wire_pct.mean;
                let mut datum = Datum::of_estimate(x, choice.convergence_ms, valid);
                if style == Style::Dots {
                    datum.note = format!("{} ms", short(choice.probe_interval_ms));
                }
                datum
            };
            Series::new(
                label,
                pen,
                style,
                choices.iter().filter(|it| is_in(it)).map(datum),
            )
        };
        let all = [
            series("best trade-offs", Pen::nth(1), Style::Dots, |it| {
                it.best_trade_off
            }),
            series("others", Pen::BACKGROUND, Style::Dots, |it| {
                !it.best_trade_off
            }),
            series(
                "cheapest within the limit",
                Pen::nth(0),
                Style::Rings,
                |it| it.cheapest_within_limit,
            ),
        ];
        Panel::new(&facet.heading, all)
    };

    let [x, y] = [OVERHEAD, "convergence_ms"].map(|it| axis_of(&[Quantity::named(summary, it)]));
    let caption = format!(
        "{} A best trade-off is a probe interval that no other beats on both, and at which every trial converged.{}",
        how_measured(summary),
        facets.omission("summary.json")
    );
    let chart = Chart::new(x, y, facets.panels.iter().map(panel));
    Figure::chart(
        "trade-off",
        "Time to converge against overhead",
        caption,
        chart,
    )
}
