//! A page of how each metric has moved from run to run.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::html;

use super::chart::{Chart, Figure, Series, colour};
use super::page;
use super::table::Table;
use crate::analysis::Summary;
use crate::analysis::compare::Run;
use crate::metrics;

pub fn page(runs: &[Run]) -> Result<String> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    runs.iter()
        .for_each(|run| by_name.entry(&run.manifest.name).or_default().push(run));
    let mut sections = Vec::new();
    for (name, mut runs) in by_name {
        runs.sort_by_key(|run| &run.manifest.created);
        let latest = &runs[runs.len() - 1].summary;
        let ours = metrics::watched(latest.combinations[0].mode.is_some());
        let figure = |metric: &str| {
            let series = |(index, label): (usize, &String)| {
                let of_run = |summary: &Summary| {
                    summary
                        .combinations
                        .iter()
                        .find(|group| group.label == *label)?
                        .metrics
                        .get(metric)
                        .copied()
                };
                Series::estimates(
                    label,
                    colour(index),
                    runs.iter()
                        .zip(1..)
                        .filter_map(|(run, x)| Some((f64::from(x), of_run(&run.summary)?))),
                )
            };
            let series: Vec<_> = latest
                .combinations
                .iter()
                .map(|group| &group.label)
                .take(8)
                .enumerate()
                .map(series)
                .filter(|it| !it.points.is_empty())
                .collect();
            let chart = Chart::new("run, oldest first", metrics::label(metric), series);
            (!chart.series.is_empty())
                .then(|| Figure::chart(metric, metric, "Means with 95% intervals.", chart))
        };
        let figures: Vec<_> = latest
            .users_metrics()
            .into_iter()
            .take(20)
            .chain(ours)
            .filter_map(figure)
            .collect();
        let svgs: Vec<_> = figures.iter().map(Figure::svg).collect::<Result<_>>()?;
        let rows = runs.iter().zip(1..).map(|(run, number): (_, u32)| {
            vec![
                number.to_string(),
                run.manifest.created.clone(),
                run.summary.finding.clone(),
            ]
        });
        sections.push(html! {
            h2 { (name) }
            (page::gallery(figures.iter().zip(&svgs)))
            details { summary { "Runs" } (Table::new(["run", "started", "finding"], rows).html()) }
        });
    }
    Ok(page::page(
        "Trend",
        html! { @for section in sections { (section) } },
    ))
}
