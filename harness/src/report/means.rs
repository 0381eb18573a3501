//! `summary.csv`: every mean and interval, a row each, ready for a plotting tool or a paper's table.

use anyhow::Result;

use crate::analysis::Summary;
use crate::store::{Folder, number_cell, replace, text_cell};

pub fn write(folder: &Folder, summary: &Summary) -> Result<()> {
    let swept = || {
        folder
            .manifest
            .sweep
            .iter()
            .map(|setting| setting.key.as_str())
    };
    replace(&folder.path.join("summary.csv"), |path| {
        let mut table = csv::Writer::from_path(path)?;
        let figures = [
            "metric",
            "mean",
            "ci95_low",
            "ci95_high",
            "sd",
            "n",
            "valid_trials",
        ];
        table.write_record(
            ["mode", "probe_interval_ms"]
                .into_iter()
                .chain(swept())
                .chain(figures)
                .map(text_cell),
        )?;
        for group in &summary.combinations {
            let mode = group.mode.map(|mode| mode.to_string()).unwrap_or_default();
            let values = swept().map(|key| {
                group
                    .values
                    .get(key)
                    .map(|value| text_cell(value))
                    .unwrap_or_default()
            });
            let keys: Vec<_> = [mode, number_cell(group.probe_interval_ms)]
                .into_iter()
                .chain(values)
                .collect();
            for (metric, it) in &group.metrics {
                let numbers = [
                    Some(it.mean),
                    it.low,
                    it.high,
                    it.sd,
                    Some(it.n as f64),
                    Some(group.valid as f64),
                ];
                table.write_record(
                    keys.iter()
                        .chain([&text_cell(metric)])
                        .chain(&numbers.map(number_cell)),
                )?;
            }
        }
        Ok(table.flush()?)
    })
}
