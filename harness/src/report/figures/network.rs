//! Flows and links: over time, against one another, and against a swept key.

use super::sweeps::{self, Line};
use super::{Featured, has_data, over_time};
use crate::address::slug;
use crate::analysis::network::{Part, leading};
use crate::analysis::{Group, Summary};
use crate::network::Course;
use crate::report::chart::{COLOUR_COUNT, Chart, FAINT, Figure, Series, Style, colour};
use crate::text::clipped;

/// More points than this are not named.
const MOST_NOTES: usize = 24;

/// One metric of flows or of links.
struct Plot {
    name: &'static str,
    metric: &'static str,
    title: &'static str,
    y_label: &'static str,
}

const FLOWS_OVER_TIME: [Plot; 2] = [
    Plot {
        name: "flow-throughput",
        metric: "mbit",
        title: "Throughput of flows",
        y_label: "payload delivered (Mbit/s)",
    },
    Plot {
        name: "flow-delay",
        metric: "delay_mean_ms",
        title: "Delay of flows",
        y_label: "mean one-way delay (ms)",
    },
];
const LINKS_OVER_TIME: [Plot; 2] = [
    Plot {
        name: "queue-delay",
        metric: "queue_delay_mean_ms",
        title: "Queue delay",
        y_label: "mean queue delay (ms)",
    },
    Plot {
        name: "throughput",
        metric: "mbit",
        title: "Throughput of links",
        y_label: "IP throughput (Mbit/s)",
    },
];
const FLOWS_IN_SWEEPS: [Plot; 3] = [
    Plot {
        name: "flow-throughput",
        metric: "mbit",
        title: "Throughput",
        y_label: "payload delivered (Mbit/s)",
    },
    Plot {
        name: "flow-share",
        metric: "share_pct",
        title: "Share of the bottleneck",
        y_label: "share of the data (%)",
    },
    Plot {
        name: "flow-delay",
        metric: "delay_p95_ms",
        title: "Delay of flows",
        y_label: "one-way delay, 95th percentile (ms)",
    },
];
const LINKS_IN_SWEEPS: [Plot; 3] = [
    Plot {
        name: "fairness",
        metric: "fairness",
        title: "Fairness",
        y_label: "Jain's index",
    },
    Plot {
        name: "queue-delay",
        metric: "queue_delay_p95_ms",
        title: "Queue delay",
        y_label: "queue delay, 95th percentile (ms)",
    },
    Plot {
        name: "utilisation",
        metric: "utilisation_pct",
        title: "Utilisation",
        y_label: "capacity used (%)",
    },
];

/// A flow or a link in one combination's first trial.
#[derive(Clone, Copy)]
struct Subject<'a> {
    of: &'a Featured<'a>,
    name: &'a str,
    label: &'a str,
    is_link: bool,
}

impl<'a> Subject<'a> {
    fn course(self, metric: &str) -> Option<&'a Course> {
        let is_it = |it: &&Course| {
            it.is_of_link == self.is_link && it.subject == self.name && it.metric == metric
        };
        self.of.network.courses.iter().find(is_it)
    }
}

/// The largest come first, if not all can have a colour.
fn flows_of<'a>(featured: &'a Featured) -> Vec<Subject<'a>> {
    let mut flows = leading(&featured.group.flows, "bytes", usize::MAX);
    if flows.len() > COLOUR_COUNT {
        flows.sort_by(|a, b| b.mean("bytes").total_cmp(&a.mean("bytes")));
    }

    let subject = |flow: &'a Part| Subject {
        of: featured,
        name: &flow.name,
        label: &flow.label,
        is_link: false,
    };
    flows.into_iter().map(subject).collect()
}

/// The bottlenecks, with the longest queues first. If there are none, any that were followed over time.
fn links_of<'a>(featured: &'a Featured) -> Vec<Subject<'a>> {
    let links = &featured.network.links;
    let has_bottleneck = links.iter().any(|link| link.is_bottleneck);
    let shown = links
        .iter()
        .filter(|link| link.is_bottleneck || !has_bottleneck);
    let subjects = shown.map(|link| Subject {
        of: featured,
        name: &link.name,
        label: &link.name,
        is_link: true,
    });

    // A trial follows far fewer than this, and they come first.
    const MOST_FOLLOWED: usize = 2048;
    subjects
        .take(MOST_FOLLOWED)
        .filter(|it| it.course("mbit").is_some())
        .collect()
}

pub fn over_time(featured: &[Featured]) -> Vec<Figure> {
    let flows: Vec<_> = featured.iter().map(flows_of).collect();
    let links: Vec<_> = featured.iter().map(links_of).collect();

    let of_flows = FLOWS_OVER_TIME
        .iter()
        .flat_map(|plot| figures(plot, featured, &flows));
    let of_links = LINKS_OVER_TIME
        .iter()
        .flat_map(|plot| figures(plot, featured, &links));
    of_links.chain(of_flows).filter(has_data).collect()
}

/// One chart with a line for each combination, if each has one subject, and otherwise a chart for each.
fn figures(plot: &Plot, featured: &[Featured], subjects: &[Vec<Subject>]) -> Vec<Figure> {
    let all = subjects.concat();
    let Some(first) = all.first() else {
        return Vec::new();
    };
    if featured.len() == 1 {
        return vec![figure(
            plot,
            plot.name.into(),
            plot.title.into(),
            &all,
            featured,
        )];
    }

    if all.iter().all(|it| it.name == first.name) {
        let title = format!("{}: {}", plot.title, first.name);
        let lines: Vec<_> = all
            .iter()
            .map(|&it| Subject {
                label: &it.of.group.label,
                ..it
            })
            .collect();
        return vec![figure(plot, plot.name.into(), title, &lines, featured)];
    }

    let own = |(index, subjects): (usize, &Vec<Subject>)| {
        let name = format!("{}-{}", plot.name, index + 1);
        let title = format!("{}: {}", plot.title, featured[index].group.label);
        figure(plot, name, title, subjects, &featured[index..=index])
    };
    subjects.iter().enumerate().map(own).collect()
}

fn figure(
    plot: &Plot,
    name: String,
    title: String,
    subjects: &[Subject],
    featured: &[Featured],
) -> Figure {
    let line = |course: &Course, label: &str, colour| {
        let points = course
            .points()
            .map(|(time, value)| (time, value.unwrap_or(f64::NAN)));
        Series::new(label, colour, Style::Line, points)
    };
    let courses: Vec<_> = subjects
        .iter()
        .filter_map(|it| Some((it, it.course(plot.metric)?)))
        .collect();
    let (named, others) = courses.split_at(courses.len().min(COLOUR_COUNT));

    // The grey lines are drawn first, so that they hide none of the others.
    let mut grey: Vec<_> = others.iter().map(|(_, course)| *course).collect();
    let mut grey_label = format!("the other {}", others.len());
    if others.is_empty() && plot.metric == "mbit" {
        grey.extend(
            named
                .iter()
                .filter_map(|(it, _)| it.course("capacity_mbit")),
        );
        grey_label = "capacity".into();
    }

    let mut series = Vec::new();
    for course in grey {
        series.push(line(course, &std::mem::take(&mut grey_label), FAINT));
    }
    for (index, (subject, course)) in named.iter().enumerate() {
        series.push(line(course, subject.label, colour(index + 1)));
    }

    let seconds = featured
        .iter()
        .map(|it| it.details[0].seconds)
        .fold(0.0, f64::max);
    let mut chart = Chart {
        x_range: Some((0.0, seconds)),
        ..Chart::new("time (s)", plot.y_label, series)
    };
    let step = courses
        .iter()
        .map(|(_, course)| course.step_s)
        .fold(0.0, f64::max);
    let events = over_time::mark_events(&mut chart, featured);
    let caption = format!("The first trial, in steps of {step} s.{events}");
    Figure::chart(name, title, caption, chart)
}

/// The flows or links that lead in any combination, each once.
fn names_of(summary: &Summary, parts: fn(&Group) -> Vec<&Part>) -> Vec<&Part> {
    let mut seen = std::collections::BTreeSet::new();
    let all = summary.combinations.iter().flat_map(parts);
    all.filter(|part| seen.insert(&part.label)).collect()
}

fn leading_flows(group: &Group) -> Vec<&Part> {
    leading(&group.flows, "bytes", COLOUR_COUNT)
}

fn bottlenecks(group: &Group) -> Vec<&Part> {
    leading(&group.links, "queue_delay_p95_ms", usize::MAX)
}

fn remark_on_flows(summary: &Summary) -> &'static str {
    let all = names_of(summary, |group| leading(&group.flows, "bytes", usize::MAX));
    match all.len() > COLOUR_COUNT {
        true => " Only the largest flows are drawn.",
        false => "",
    }
}

/// A point for each flow in each combination.
pub fn throughput_against_delay(summary: &Summary) -> Option<Figure> {
    let flows = names_of(summary, leading_flows);
    let mut series = Vec::new();
    let mut notes = Vec::new();

    for (index, flow) in flows.iter().take(COLOUR_COUNT).enumerate() {
        let mut points = Vec::new();
        for group in &summary.combinations {
            let own = group.flows.iter().find(|it| it.label == flow.label);
            let figure = |metric| own?.metrics.get(metric).copied();
            if let Some((delay, mbit)) = figure("delay_p95_ms").zip(figure("mbit")) {
                points.push((delay.mean, mbit));
                notes.push((
                    delay.mean,
                    mbit.mean,
                    clipped(&group.combination.short_label(), 24),
                ));
            }
        }
        series.push(Series {
            style: Style::Dots,
            ..Series::estimates(&flow.label, colour(index + 1), points)
        });
    }

    if notes.len() < 2 {
        return None;
    }
    if notes.len() > MOST_NOTES || summary.combinations.len() == 1 {
        notes.clear();
    }
    let caption = format!(
        "Means over trials, with the 95% interval of the throughput. Up and to the left is better.{}",
        remark_on_flows(summary)
    );

    let chart = Chart {
        notes,
        ..Chart::new(
            "one-way delay, 95th percentile (ms)",
            "payload delivered (Mbit/s)",
            series,
        )
    };
    Some(Figure::chart(
        "throughput-against-delay",
        "Throughput against delay",
        caption,
        chart,
    ))
}

pub fn against_key(summary: &Summary, key: &str) -> Vec<Figure> {
    let figure = |plot: &Plot, subjects: &[&Part], parts: fn(&Group) -> &[Part], remark| {
        let line = |subject: &&Part| {
            let (label, metric) = (subject.label.clone(), plot.metric);
            Line {
                subject: label.clone(),
                estimate: Box::new(move |group| {
                    let part = parts(group).iter().find(|it| it.label == label)?;
                    part.metrics.get(metric).copied()
                }),
            }
        };
        let lines: Vec<_> = subjects.iter().map(line).collect();

        Figure::chart(
            format!("sweep-{}-{}", slug(key), plot.name),
            format!("{} against {key}", plot.title),
            format!("Means over trials, with 95% intervals.{remark}"),
            sweeps::chart(summary, key, plot.y_label, &lines),
        )
    };

    let (flows, links) = (
        names_of(summary, leading_flows),
        names_of(summary, bottlenecks),
    );
    let remark = remark_on_flows(summary);
    let of_flows = FLOWS_IN_SWEEPS
        .iter()
        .map(|plot| figure(plot, &flows, |it| &it.flows, remark));
    let of_links = LINKS_IN_SWEEPS
        .iter()
        .map(|plot| figure(plot, &links, |it| &it.links, ""));
    of_flows.chain(of_links).filter(has_data).collect()
}
