//! Flows and links: over time, and against one another.

use super::facets::{Curve, SeriesOf};
use super::means::{Means, axis_of, how_measured};
use super::shown::{Sample, Shown, Trials, with_events};
use crate::analysis::Summary;
use crate::analysis::quantity::{Of, Quantity};
use crate::network::Course;
use crate::report::chart::{Axis, Chart, Datum, Panel, Pen, Scale, Series, Style};
use crate::report::figure::Figure;
use crate::text::capitalised;
use crate::units::short;

/// Subjects beyond those with a pen of their own are drawn faintly, up to this many in all.
const MOST_SUBJECTS: usize = 40;
/// More combinations than this are not named beside their points.
const MOST_NAMED: usize = 12;

pub fn figures(shown: &Shown) -> Vec<Figure> {
    let summary = shown.summary;
    let flows = |metric| by_size(summary, Quantity::of_flows(summary, metric, MOST_SUBJECTS));
    let links = |metric| Quantity::of_links(summary, metric);

    let figures = [
        over_time(shown, "flow-throughput", &flows("mbit")),
        over_time(shown, "flow-delay", &flows("delay_mean_ms")),
        over_time(shown, "queue-delay", &links("queue_delay_mean_ms")),
        over_time(shown, "throughput", &links("mbit")),
        throughput_of_each(summary, &flows("mbit")),
        throughput_against_delay(summary, &flows("mbit")),
    ];
    figures.into_iter().flatten().collect()
}

/// The largest come first, if not all can have a pen.
fn by_size(summary: &Summary, mut flows: Vec<Quantity>) -> Vec<Quantity> {
    let bytes = |flow: &Quantity| {
        let bytes = flow.with_metric("bytes");
        let estimates = summary
            .combinations
            .iter()
            .filter_map(|it| bytes.estimate(it));
        estimates.map(|it| it.mean).sum::<f64>() as u64
    };
    if flows.len() > Pen::COUNT {
        flows.sort_by_cached_key(|flow| std::cmp::Reverse(bytes(flow)));
    }
    flows
}

fn course_of<'a>(sample: &'a Sample, subject: &Of, metric: &str) -> Option<&'a Course> {
    let is_it = |course: &&Course| {
        let is_of_subject = match subject {
            Of::Flow(name) => !course.is_of_link && course.subject == *name,
            Of::Link(name) => course.is_of_link && course.subject == *name,
            _ => false,
        };
        is_of_subject && course.metric == metric
    };
    sample.network.courses.iter().find(is_it)
}

fn line(course: &Course, label: &str, pen: Pen) -> Series {
    let datum = |(time, value): (f64, Option<f64>)| Datum::new(time, value.unwrap_or(f64::NAN));
    Series::new(label, pen, Style::Line, course.points().map(datum))
}

/// One subject has a line for each combination. Several have a line each, in a panel for each combination.
fn over_time(shown: &Shown, name: &str, subjects: &[Quantity]) -> Option<Figure> {
    let metric = &subjects.first()?.metric;
    let drawn = &subjects[..subjects.len().min(MOST_SUBJECTS)];
    let series_of = match subjects {
        [_] => SeriesOf::Combinations,
        _ => SeriesOf::Subjects,
    };

    let mut step_s = 0.0_f64;
    let series = |sample: &Sample, curve: &Curve| {
        let mut series = Vec::new();
        for (place, subject) in drawn.iter().enumerate() {
            let Some(course) = course_of(sample, &subject.of, metric) else {
                continue;
            };
            step_s = step_s.max(course.step_s);

            series.push(match place {
                _ if series_of != SeriesOf::Subjects => line(course, &curve.label, curve.pen),
                ..Pen::COUNT => line(course, &subject.subject, Pen::nth(place)),
                _ => line(course, "the smaller ones", Pen::BACKGROUND),
            });
            if metric == "mbit" && drawn.len() <= Pen::COUNT {
                let capacity = course_of(sample, &subject.of, "capacity_mbit");
                series.extend(capacity.map(|it| line(it, "capacity", Pen::BACKGROUND)));
            }
        }
        series
    };
    let panels = shown.panels(series_of, series);

    let scope = shown.scope(Trials::First, series_of, "series.csv");
    let mut caption = format!("In steps of {} s. {scope}", short(step_s));
    if drawn.len() < subjects.len() {
        caption += &format!(" Only the first {MOST_SUBJECTS} are drawn.");
    }
    let panels = with_events(panels, &mut caption);

    let mut y = axis_of(subjects);
    let title = match (subjects, &subjects[0].of) {
        ([_], _) => format!("{} over time", capitalised(&y.name)),
        (_, Of::Link(_)) => format!("{} of each bottleneck over time", capitalised(&y.name)),
        _ => format!("{} of each flow over time", capitalised(&y.name)),
    };
    y.name.clone_from(&subjects[0].words);
    if metric == "mbit" {
        y.scale = Scale::Linear;
    }
    Figure::chart(
        name,
        title,
        caption,
        Chart::new(shown.time_axis("time"), y, panels),
    )
}

/// Where there are factors, their own figures show this.
fn throughput_of_each(summary: &Summary, flows: &[Quantity]) -> Option<Figure> {
    let is_wanted = flows.len() > 1 && summary.design.factors.is_empty();
    let means = is_wanted.then(|| Means::by_subject(summary, flows, None))?;
    means.figure(
        summary,
        "flow-mbit".into(),
        "Throughput of each flow".into(),
    )
}

/// A point for each flow in each combination.
fn throughput_against_delay(summary: &Summary, flows: &[Quantity]) -> Option<Figure> {
    const DELAY: &str = "delay_p95_ms";

    let combinations = summary.combinations.len();
    let series = |(place, flow): (usize, &Quantity)| {
        let delay = flow.with_metric(DELAY);
        let datum = |combination: usize| {
            let group = &summary.combinations[combination];
            let x = delay.estimate(group)?.mean;
            let mut datum = Datum::of_estimate(x, flow.estimate(group)?, group.valid);
            if combinations <= MOST_NAMED {
                datum.note = summary.design.brief_name(combination);
            }
            Some(datum)
        };
        Series::new(
            &flow.subject,
            Pen::nth(place),
            Style::Dots,
            (0..combinations).filter_map(datum),
        )
    };
    let panel = Panel::new("", flows.iter().take(Pen::COUNT).enumerate().map(series));
    if panel.series.iter().flat_map(Series::known).count() < 2 {
        return None;
    }

    let mut caption = how_measured(summary)
        + " There is one for each flow in each combination. Up and to the left is better.";
    if flows.len() > Pen::COUNT {
        caption += &format!(" Only the {} largest flows are drawn.", Pen::COUNT);
    }
    let [x, y] = [DELAY, "mbit"].map(|metric| {
        let quantity = flows[0].with_metric(metric);
        Axis::new(quantity.words, quantity.unit)
    });
    let chart = Chart::new(x, y, [panel]);
    Figure::chart(
        "throughput-against-delay",
        "Throughput against delay",
        caption,
        chart,
    )
}
