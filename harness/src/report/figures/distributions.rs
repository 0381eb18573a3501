//! Histograms and CDFs.

use super::{Featured, MAX_OWN_METRICS};
use crate::address::slug;
use crate::analysis::Summary;
use crate::distribution::Distribution;
use crate::outcome::Detail;
use crate::report::chart::{Chart, Figure, Series, Style};

const BINS: usize = 40;

/// A histogram and a CDF of the same samples.
fn distributions(
    name: &str,
    title: &str,
    unit: &str,
    featured: &[Featured],
    pick: impl Fn(&Detail) -> Option<&Distribution>,
) -> Vec<Figure> {
    let pool = |it: &Featured| {
        it.details
            .iter()
            .filter_map(&pick)
            .fold(Distribution::default(), |mut pool, samples| {
                pool.merge(samples);
                pool
            })
    };
    let pools: Vec<_> = featured
        .iter()
        .map(|it| (it, pool(it)))
        .filter(|(_, pool)| pool.count() > 0)
        .collect();
    let Some(high) = pools
        .iter()
        .filter_map(|(_, pool)| pool.quantile(0.99))
        .reduce(f64::max)
    else {
        return Vec::new();
    };
    let least = pools
        .iter()
        .filter_map(|(_, pool)| pool.quantile(0.0))
        .fold(high, f64::min);
    let start = if least > high * 0.6 && least < high {
        least
    } else {
        least.min(0.0)
    };
    // Round widths, with bins centred on their multiples, so that a round value stands where it should.
    let rough = if high > start {
        (high - start) / (BINS - 2) as f64
    } else {
        1.0
    };
    let widths =
        [1.0, 2.0, 2.5, 4.0, 5.0, 10.0].map(|step| step * 10_f64.powf(rough.log10().floor()));
    let width = widths
        .into_iter()
        .find(|&width| width >= rough)
        .unwrap_or(rough);
    let low = ((start / width).round() - 0.5) * width;
    let count = (((high - low) / width) as usize + 2).min(BINS);
    let x_range = Some((low, low + width * count as f64));
    let (mut bars, mut curves) = (Vec::new(), Vec::new());
    for (it, pool) in &pools {
        let (mut bins, mut curve, mut below) = (vec![0.0; count + 1], vec![(low, 0.0)], 0.0);
        let (total, edge) = (pool.count() as f64, low + width * count as f64);
        for (value, samples) in pool.iter() {
            let share = 100.0 * samples as f64 / total;
            bins[(((value - low) / width) as usize).min(count - 1)] += share;
            if value > edge {
                continue;
            }
            // Points closer than a pixel add only weight.
            if curve
                .last()
                .is_some_and(|last| value - last.0 > width / 12.0 || below + share - last.1 > 0.4)
            {
                curve.extend([(value, below), (value, below + share)]);
            }
            below += share;
        }
        curve.push((edge, below));
        bars.push(Series::new(
            &it.group.label,
            it.colour,
            Style::Bars,
            bins.into_iter()
                .zip(0..)
                .map(|(share, bin)| (low + width * f64::from(bin), share)),
        ));
        curves.push(Series::new(&it.group.label, it.colour, Style::Line, curve));
    }
    let caption = "Pooled over trials. The last bin holds all beyond it.";
    vec![
        Figure::chart(
            format!("{name}-histogram"),
            format!("{title}: histogram"),
            caption,
            Chart {
                x_range,
                ..Chart::new(unit, "share of samples (%)", bars)
            },
        ),
        Figure::chart(
            format!("{name}-cdf"),
            format!("{title}: CDF"),
            "Pooled over trials.",
            Chart {
                x_range,
                ..Chart::new(unit, "share at or below (%)", curves)
            },
        ),
    ]
}

pub fn latency(featured: &[Featured]) -> Vec<Figure> {
    let mut figures = distributions(
        "worst-pair-latency",
        "The worst pair's latency",
        "one-way latency (ms)",
        featured,
        |it| Some(&it.worst_latency_ms),
    );
    figures.extend(distributions(
        "latency",
        "All pairs' latency",
        "one-way latency (ms)",
        featured,
        |it| Some(&it.latency_ms),
    ));
    figures
}

pub fn own_metrics(summary: &Summary, featured: &[Featured]) -> Vec<Figure> {
    let figures = |(index, metric): (usize, &str)| {
        distributions(
            &format!("metric-{}-{}", index + 1, slug(metric)),
            metric,
            metric,
            featured,
            |it| it.reported.get(metric),
        )
    };
    summary
        .users_metrics()
        .into_iter()
        .take(MAX_OWN_METRICS)
        .enumerate()
        // A count's samples are only its instalments.
        .filter(|(_, metric)| !summary.combinations[0].is_count(metric))
        .flat_map(figures)
        .collect()
}
