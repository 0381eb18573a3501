//! What happened to the game's messages and to its links during a trial.

use super::facets::{Curve, SeriesOf};
use super::pairs::Pairs;
use super::shown::{Sample, Shown, with_events};
use crate::outcome::{LinkHistory, LinkState, Step};
use crate::report::chart::{Axis, Chart, Datum, Panel, Pen, Scale, Series, Style};
use crate::report::figure::Figure;
use crate::text::capitalised;
use crate::units::short;

pub const OF_WORST_PAIR: &str = "late-over-time";
/// Route changes that are closer than this share of the trial get one tick.
const TICK_SPACING: f64 = 1.0 / 150.0;

#[derive(Clone, Copy)]
struct Plot {
    words: &'static str,
    unit: &'static str,
    value: fn(Step) -> Option<f64>,
}

const LATE: Plot = Plot {
    words: "share lost or late",
    unit: "%",
    value: Step::late_pct,
};
const LOSS: Plot = Plot {
    words: "loss",
    unit: "%",
    value: Step::loss_pct,
};
const LATENCY: Plot = Plot {
    words: "mean latency",
    unit: "ms",
    value: Step::latency_mean_ms,
};

pub fn of_messages(shown: &Shown) -> Vec<Figure> {
    // Format 1 did not keep what was late.
    let harm = if Pairs::are_those_of_tables(shown) {
        LATE
    } else {
        LOSS
    };
    let figures = [
        figure(shown, OF_WORST_PAIR, harm, Pairs::Worst),
        figure(
            shown,
            "latency-over-time",
            LATENCY,
            Pairs::Slowest.or_as_stored(shown),
        ),
        figure(shown, "late-over-time-all", harm, Pairs::All),
        figure(shown, "latency-over-time-all", LATENCY, Pairs::All),
    ];
    figures.into_iter().flatten().collect()
}

fn figure(shown: &Shown, name: &str, plot: Plot, pairs: Pairs) -> Option<Figure> {
    let trials = shown.trials_over_time();
    let series = |sample: &Sample, curve: &Curve| {
        let mut pooled = Vec::new();
        for detail in sample.trials(trials) {
            Step::pool(&mut pooled, pairs.of(detail).steps);
        }

        let first = sample.first();
        let datum = |(step, index): (Step, u32)| {
            let middle = (f64::from(index) + 0.5) * first.step;
            Datum::new(middle, (plot.value)(step).unwrap_or(f64::NAN))
        };
        let points = pooled.into_iter().zip(0..).map(datum);
        let mut series = Series::new(&curve.label, curve.pen, Style::Line, points);

        series.ticks = first
            .route_changes
            .iter()
            .map(|it| it.at_ms / 1e3)
            .collect();
        series
            .ticks
            .dedup_by(|a, b| *a - *b < first.seconds * TICK_SPACING);
        vec![series]
    };
    let mut panels = shown.panels(SeriesOf::Combinations, series);
    pairs.name_in(&mut panels, trials);

    let mut caption = format!(
        "In steps of {} s. {}{}",
        short(shown.samples().next()?.first().step),
        shown.scope(trials, SeriesOf::Combinations, "series.csv"),
        pairs.explain(shown)
    );
    if shown
        .samples()
        .any(|it| !it.first().route_changes.is_empty())
    {
        caption += " Ticks along the top are the first trial's route changes.";
    }
    let panels = with_events(panels, &mut caption);

    let scale = if plot.unit == "%" {
        Scale::Linear
    } else {
        Scale::Auto
    };
    let y = Axis::new(plot.words, plot.unit).scaled(scale);
    let title = format!(
        "{} over time, of {}",
        capitalised(plot.words),
        pairs.words()
    );
    Figure::chart(
        name,
        title,
        caption,
        Chart::new(shown.time_axis("time sent"), y, panels),
    )
}

/// The links that changed, which is why paths did.
pub fn of_links(shown: &Shown) -> Vec<Figure> {
    let loss = |state: &LinkState| Some(f64::from(state.loss_pct));
    let delay = |state: &LinkState| state.delay_ms.map(f64::from);

    let figures = [
        of_changed_links(
            shown,
            "link-loss",
            Axis::new("loss", "%").scaled(Scale::Linear),
            loss,
        ),
        of_changed_links(shown, "link-delay", Axis::new("delay", "ms"), delay),
    ];
    figures.into_iter().flatten().collect()
}

fn of_changed_links(
    shown: &Shown,
    name: &str,
    y: Axis,
    value: fn(&LinkState) -> Option<f64>,
) -> Option<Figure> {
    /// In the axis's unit.
    const LEAST_SWING: f64 = 2.0;

    let sample = *shown.focus().first()?;
    let detail = sample.first();
    let swing = |history: &LinkHistory| {
        let values = || history.states.iter().filter_map(value);
        values().fold(0.0, f64::max) - values().fold(f64::INFINITY, f64::min)
    };
    let mut changed = Vec::from_iter(
        detail
            .link_histories
            .iter()
            .filter(|it| swing(it) >= LEAST_SWING),
    );
    changed.sort_by(|a, b| swing(b).total_cmp(&swing(a)));

    let series = |(place, history): (usize, &&LinkHistory)| {
        let ends = history.states.iter().skip(1).map(|it| f64::from(it.at_s));
        let held = history.states.iter().zip(ends.chain([detail.seconds]));
        let points = held.flat_map(|(state, until)| {
            [state.at_s.into(), until].map(|at| Datum::new(at, value(state).unwrap_or(f64::NAN)))
        });

        let hosts = &sample.pairs.hosts;
        let label = format!("{}→{}", hosts[history.from], hosts[history.to]);
        Series::new(label, Pen::nth(place), Style::Line, points)
    };
    let panel = Panel::new("", changed.iter().take(Pen::COUNT).enumerate().map(series));

    let mut caption = format!(
        "The direct links whose {} changed, as they were set and without their queues, in the first valid trial of {}.",
        y.name, sample.name
    );
    if changed.len() > Pen::COUNT {
        caption += &format!(" Of {}, these changed most.", changed.len());
    }

    let title = format!("The links' {} over time", y.name);
    Figure::chart(
        name,
        title,
        caption,
        Chart::new(shown.time_axis("time"), y, [panel]),
    )
}
