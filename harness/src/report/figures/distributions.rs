//! Histograms and cumulative distributions.

use std::ops::RangeInclusive;

use super::facets::{Curve, SeriesOf};
use super::pairs::Pairs;
use super::shown::{PanelOf, Sample, Shown, Trials};
use crate::distribution::Distribution;
use crate::outcome::Detail;
use crate::report::chart::{Axis, Chart, Datum, Mark, Scale, Series, Style, WIDE_RANGE};
use crate::report::figure::Figure;

const BINS: usize = 40;
/// The axis ends here, so that a few outliers do not squeeze all the rest.
const LAST_SHOWN: f64 = 0.995;
/// A curve has a point for at most every this much of its width and of its height.
const RESOLUTION: f64 = 1.0 / 250.0;
const HISTOGRAM_ASPECT: f64 = 0.24;

/// What the distributions are of.
pub struct Samples<'a> {
    /// It begins the figures' names.
    pub name: String,
    pub title: String,
    pub axis: Axis,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Latency(Pairs),
    Reported(&'a str),
}

/// One combination's samples.
#[derive(Default)]
struct Pool {
    values: Distribution,
    /// With the messages that never arrived.
    total: f64,
}

impl Source<'_> {
    fn pool(self, sample: &Sample) -> Pool {
        let mut pool = Pool::default();
        for detail in &sample.details {
            let values = match self {
                Self::Latency(pairs) => Some(pairs.of(detail).latency_ms),
                Self::Reported(metric) => detail.reported.get(metric),
            };
            let Some(values) = values else { continue };

            pool.values.merge(values);
            pool.total += self.sent(detail).unwrap_or(0).max(values.count()) as f64;
        }
        pool
    }

    fn sent(self, detail: &Detail) -> Option<u64> {
        match self {
            Self::Latency(pairs) => pairs.of(detail).sent,
            Self::Reported(_) => None,
        }
    }
}

pub fn of_latency(shown: &Shown) -> Vec<Figure> {
    let samples = |name: &str, pairs: Pairs| Samples {
        name: name.into(),
        title: format!("Latency of {}", pairs.words()),
        axis: Axis::new("one-way latency", "ms"),
        source: Source::Latency(pairs),
    };
    let worst = samples("worst-pair-latency", Pairs::Worst);
    let slowest = samples("slowest-pair-latency", Pairs::Slowest.or_as_stored(shown));
    let all = samples("latency", Pairs::All);

    let figures = [
        worst.cumulative(shown),
        all.cumulative(shown),
        slowest.histogram(shown),
        all.histogram(shown),
    ];
    figures.into_iter().flatten().collect()
}

impl Samples<'_> {
    fn range(&self, shown: &Shown) -> Option<Range> {
        let pools = Vec::from_iter(shown.samples().map(|it| self.source.pool(it).values));
        let quantiles = |share| pools.iter().filter_map(move |pool| pool.quantile(share));
        let least = quantiles(0.0).reduce(f64::min)?;
        let most = quantiles(LAST_SHOWN).reduce(f64::max)?;
        Some(Range::over(least, most))
    }

    /// Names the pairs, and marks the deadline.
    fn chart(&self, mut panels: Vec<PanelOf>, range: &Range, y: Axis) -> Chart {
        if let Source::Latency(pairs) = self.source {
            pairs.name_in(&mut panels, Trials::Pooled);
        }

        for PanelOf { panel, members } in &mut panels {
            let deadlines = members.iter().filter_map(|it| it.0.first().deadline_ms);
            let mut deadlines = Vec::from_iter(deadlines.filter(|it| range.ends().contains(it)));
            deadlines.dedup();
            if matches!(self.source, Source::Latency(_)) {
                panel.marks.extend(deadlines.into_iter().map(|x| Mark {
                    x,
                    label: "deadline".into(),
                    is_alarm: false,
                }));
            }
        }

        let scale = if range.is_log {
            Scale::Log
        } else {
            Scale::Linear
        };
        let x = self.axis.clone().scaled(scale).spanning(range.ends());
        Chart::new(
            x,
            y.scaled(Scale::Linear),
            panels.into_iter().map(|it| it.panel),
        )
    }

    fn scope(&self, shown: &Shown, series_of: SeriesOf) -> String {
        let scope = shown.scope(Trials::Pooled, series_of, "each trial's folder");
        match self.source {
            Source::Latency(pairs) => scope + pairs.explain(shown),
            Source::Reported(_) => scope,
        }
    }

    pub fn cumulative(&self, shown: &Shown) -> Option<Figure> {
        let range = self.range(shown)?;
        let series = |sample: &Sample, curve: &Curve| {
            let points = cumulative_points(&self.source.pool(sample), &range);
            vec![Series::new(&curve.label, curve.pen, Style::Line, points)]
        };
        let panels = shown.panels(SeriesOf::Combinations, series);

        let mut caption = self.scope(shown, SeriesOf::Combinations);
        let mut y = Axis::new("share at or below", "%");
        if shown
            .samples()
            .any(|it| self.source.sent(it.first()).is_some())
        {
            y.name = "messages arrived".into();
            caption += " A lost message never arrives, so loss keeps a curve under 100%.";
        }

        let chart = self.chart(panels, &range, y.spanning(-2.0..=104.0));
        let title = format!("{}, cumulative", self.title);
        Figure::chart(format!("{}-cdf", self.name), title, caption, chart)
    }

    pub fn histogram(&self, shown: &Shown) -> Option<Figure> {
        let range = self.range(shown)?;
        let series = |sample: &Sample, _: &Curve| {
            let points = bars(&self.source.pool(sample).values, &range);
            vec![Series::new("", sample.pen, Style::Bars, points)]
        };
        let panels = shown.panels(SeriesOf::Subjects, series);

        let mut chart = self.chart(panels, &range, Axis::new("share", "%"));
        if chart.panels.len() > 1 {
            chart.aspect = HISTOGRAM_ASPECT;
        }
        let caption = self.scope(shown, SeriesOf::Subjects) + " The last bar holds all beyond it.";
        let title = format!("{}, as a histogram", self.title);
        Figure::chart(format!("{}-histogram", self.name), title, caption, chart)
    }
}

/// Bins of equal width, in values or in their logarithms.
struct Range {
    start: f64,
    width: f64,
    bins: usize,
    is_log: bool,
}

impl Range {
    fn over(least: f64, most: f64) -> Self {
        /// Values that all lie above this share of the highest get an axis that does not start at zero.
        const NARROW: f64 = 0.6;

        let is_log = least > 0.0 && most >= least * WIDE_RANGE;
        let (low, high) = match is_log {
            true => (least.log10(), most.log10()),
            false if least > most * NARROW && least < most => (least, most),
            false => (least.min(0.0), most),
        };

        // Round widths, with bins centred on their multiples, so that a round value stands where it should.
        let rough = if high > low {
            (high - low) / (BINS - 2) as f64
        } else {
            1.0
        };
        let power = 10_f64.powf(rough.log10().floor());
        let widths = [1.0, 2.0, 2.5, 4.0, 5.0].map(|step| step * power);
        let width = widths
            .into_iter()
            .find(|&it| it >= rough)
            .unwrap_or(10.0 * power);

        let start = ((low / width).round() - 0.5) * width;
        Self {
            start,
            width,
            bins: ((high - start) / width) as usize + 2,
            is_log,
        }
    }

    fn edge(&self, bin: usize) -> f64 {
        let edge = self.start + self.width * bin as f64;
        if self.is_log { 10_f64.powf(edge) } else { edge }
    }

    fn ends(&self) -> RangeInclusive<f64> {
        self.edge(0)..=self.edge(self.bins)
    }

    /// How many bins from the start a value lies.
    fn place(&self, value: f64) -> f64 {
        let value = if self.is_log { value.log10() } else { value };
        (value - self.start) / self.width
    }
}

fn bars(values: &Distribution, range: &Range) -> Vec<Datum> {
    let total = values.count() as f64;
    let mut bars = Vec::from_iter((0..range.bins).map(|bin| Datum::new(range.edge(bin), 0.0)));
    for (value, count) in values.iter() {
        let bin = (range.place(value) as usize).min(range.bins - 1);
        bars[bin].y += 100.0 * count as f64 / total;
    }

    bars.push(Datum::new(range.edge(range.bins), f64::NAN));
    if total > 0.0 { bars } else { Vec::new() }
}

fn cumulative_points(pool: &Pool, range: &Range) -> Vec<Datum> {
    let (first, last) = range.ends().into_inner();
    let mut points = vec![Datum::new(first, 0.0)];
    let mut below = 0.0;

    for (value, count) in pool.values.iter().take_while(|it| it.0 <= last) {
        let share = 100.0 * count as f64 / pool.total;
        let previous = &points[points.len() - 1];
        let across = (range.place(value) - range.place(previous.x)) / range.bins as f64;

        if across > RESOLUTION || (below + share - previous.y) / 100.0 > RESOLUTION {
            // The foot of a step is needed only where the step can be seen.
            if across > RESOLUTION && share / 100.0 > RESOLUTION {
                points.push(Datum::new(value, below));
            }
            points.push(Datum::new(value, below + share));
        }
        below += share;
    }

    points.push(Datum::new(last, below));
    if pool.total > 0.0 { points } else { Vec::new() }
}
