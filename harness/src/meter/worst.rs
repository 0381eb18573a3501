//! Picks the pairs behind the `worst_pair` figures, and keeps their courses for the plots.

use super::Meter;
use crate::outcome::{Detail, PairDetail, PairRow, SentCounts, shortfall_pct};

pub fn keep(meter: &Meter, rows: &[PairRow], detail: &mut Detail) {
    let deliveries = |row: &PairRow| &meter.pair(row.from, row.to).deliveries;
    let median_ms = |row: &PairRow| row.latency_p50_ms.unwrap_or(0.0);

    // A tie goes to the pair that suffered most before `measure_from`, which is the one that a mode has rescued.
    let harm = |row: &PairRow| {
        let steps = deliveries(row).steps.iter();
        let missed: u32 = steps
            .map(|step| step.sent.saturating_sub(step.timely.unwrap_or(0)))
            .sum();
        let late_pct = shortfall_pct(row.sent, row.timely.unwrap_or(0)).unwrap_or(0.0);
        [late_pct, f64::from(missed), median_ms(row)]
    };
    if let Some(row) = first_highest(rows, harm) {
        detail.worst_pair = Some((row.from, row.to));
        detail.sent = Some(SentCounts {
            all: rows.iter().map(|it| it.sent).sum(),
            worst: row.sent,
        });
        detail.worst_latency_ms = deliveries(row).latency_ms.clone();
        detail.worst_steps = deliveries(row).steps.clone();
    }

    detail.slowest = first_highest(rows, median_ms).map(|row| PairDetail {
        from: row.from,
        to: row.to,
        sent: row.sent,
        latency_ms: deliveries(row).latency_ms.clone(),
        steps: deliveries(row).steps.clone(),
    });
}

fn first_highest<T: PartialOrd>(rows: &[PairRow], key: impl Fn(&PairRow) -> T) -> Option<&PairRow> {
    let keyed = rows.iter().map(|row| (key(row), row));
    let highest = keyed.reduce(|best, next| if next.0 > best.0 { next } else { best });
    highest.map(|(_, row)| row)
}
