//! What happened during a trial, second by second.

use std::time::Duration;

use super::Featured;
use crate::outcome::{Detail, Step};
use crate::report::chart::{Chart, Figure, INK, Series, Style};
use crate::text::clipped;
use crate::trial::Event;
use crate::units::show_span;

/// A chart marks this many moments.
const MAX_EVENTS: usize = 12;

/// Marks the scenario's events with numbers, and returns the sentence that explains them.
pub fn mark_events(chart: &mut Chart, featured: &[Featured]) -> String {
    let Some(first) = featured.first() else {
        return String::new();
    };
    let events = &first.details[0].events;
    let until = chart.x_range.map_or(f64::INFINITY, |(_, until)| until);
    let moments: Vec<_> = events
        .chunk_by(|a, b| a.at == b.at)
        .filter(|moment| moment[0].at.as_secs_f64() <= until)
        .collect();
    if moments.is_empty() {
        return String::new();
    }

    let mut described = Vec::new();
    for (moment, number) in moments.iter().take(MAX_EVENTS).zip(1..) {
        let at = moment[0].at;
        let label = |event: &Event| match event.is_live {
            true => format!("{} (by ctl)", event.label),
            false => event.label.clone(),
        };
        let labels: Vec<_> = moment.iter().map(label).collect();
        described.push(format!(
            "({number}) at {}, {}",
            show_span(Duration::from_millis(at.as_millis() as u64)),
            clipped(&labels.join(" and "), 100)
        ));
        chart.events.push((at.as_secs_f64(), number));
    }
    if moments.len() > MAX_EVENTS {
        described.push(format!(
            "{} more are not marked",
            moments.len() - MAX_EVENTS
        ));
    }

    let are_shared = featured.iter().all(|it| it.details[0].events == *events);
    let whose = if !are_shared {
        format!(" of the first trial of {}", first.group.label)
    } else if first.have_other_events() {
        " of the first trial".into()
    } else {
        String::new()
    };
    format!(
        " Dashed lines are the events{whose}: {}.",
        described.join("; ")
    )
}

pub fn latency_and_loss(featured: &[Featured]) -> Vec<Figure> {
    let seconds = featured
        .iter()
        .map(|it| it.details[0].seconds)
        .fold(0.0, f64::max);
    let figure = |name: &str,
                  title: &str,
                  unit: &str,
                  steps: fn(&Detail) -> &[Step],
                  value: fn(Step) -> Option<f64>| {
        let series = |it: &Featured| {
            let mut pooled = Vec::new();
            it.details
                .iter()
                .for_each(|detail| Step::pool(&mut pooled, steps(detail)));
            let points = pooled.into_iter().zip(0..).map(|(step, index)| {
                (
                    (f64::from(index) + 0.5) * it.details[0].step,
                    value(step).unwrap_or(f64::NAN),
                )
            });
            Series::new(
                &it.group.label,
                it.colour,
                Style::Line,
                points.filter(|point| point.0 <= seconds),
            )
        };
        let mut chart = Chart {
            x_range: Some((0.0, seconds)),
            ..Chart::new("time sent (s)", unit, featured.iter().map(series).collect())
        };
        for it in featured {
            let mut times: Vec<_> = it.details[0]
                .route_changes
                .iter()
                .map(|change| change.at_ms / 1e3)
                .collect();
            times.dedup_by(|a, b| *a - *b < seconds / 150.0);
            chart
                .marks
                .extend(times.into_iter().map(|time| (time, it.colour)));
        }
        let harm = featured.iter().find_map(|it| it.details[0].harmed_at_ms);
        chart.marks.extend(harm.map(|ms| (ms / 1e3, INK)));
        let recovery = harm.map_or(
            "",
            |_| " The black one is the harm to a path that took longest to mend; recovery runs from there to the route changes.",
        );
        let events = mark_events(&mut chart, featured);
        Figure::chart(
            name,
            title,
            format!(
                "Pooled over trials. Upright lines in colour are the first trial's route changes.{recovery}{events}"
            ),
            chart,
        )
    };
    let (latency, loss) = (Step::latency_mean_ms, Step::loss_pct);
    vec![
        figure(
            "latency-over-time",
            "The worst pair's latency over time",
            "mean latency (ms)",
            |it| &it.worst_steps,
            latency,
        ),
        figure(
            "loss-over-time",
            "The worst pair's loss over time",
            "loss (%)",
            |it| &it.worst_steps,
            loss,
        ),
        figure(
            "latency-over-time-all",
            "All pairs' latency over time",
            "mean latency (ms)",
            |it| &it.all_steps,
            latency,
        ),
        figure(
            "loss-over-time-all",
            "All pairs' loss over time",
            "loss (%)",
            |it| &it.all_steps,
            loss,
        ),
    ]
}
