//! Seeded random runs in virtual time, and their tables, for holding reports to.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::lab::{Lab, Row, Rows};

/// No value of one key is also one of another.
const SWEEPS: [(&str, [&str; 3]); 3] = [
    ("links.a-b.loss", ["0%", "15%", "45%"]),
    ("links.a-b.rtt", ["30ms", "170ms", "260ms"]),
    (
        "default_link.jitter_shape",
        ["normal", "uniform", "long-tail"],
    ),
];

pub struct RandomRun {
    pub lab: Lab,
    pub trials: Rows,
    /// The columns that tell its combinations apart.
    pub factors: Vec<&'static str>,
}

impl RandomRun {
    pub fn new(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let modes = [
            &["p2p"][..],
            &["p2p", "angel"],
            &["p2p", "angel", "adaptive"],
            &["angel", "adaptive"],
        ];
        let intervals = [&["150ms"][..], &["100ms", "400ms"]];
        let swept = Vec::from_iter(SWEEPS.sample(&mut rng, seed as usize % 3));
        let sweep = serde_json::Map::from_iter(swept.iter().map(|it| (it.0.into(), json!(it.1))));

        let scenario = json!({
            "hosts": ["a", "b", "c"],
            "default_link": { "rtt": format!("{}ms", rng.random_range(10..120)), "jitter": "3ms", "loss": "1%" },
            "links": [{
                "between": ["a", "b"],
                "rtt": format!("{}ms", rng.random_range(20..260)),
                "loss": format!("{}%", rng.random_range(0..40)),
            }],
            "game": { "modes": modes.choose(&mut rng), "probe_interval": intervals.choose(&mut rng) },
            "sweep": sweep,
            "duration": "5s",
            "repeat": rng.random_range(1..=4),
            "seed": seed,
        });

        let lab = Lab::new();
        let (trials, _) = lab.simulate(&scenario.to_string());
        let factors = ["mode", "probe_interval_ms"]
            .into_iter()
            .chain(swept.iter().map(|it| it.0));
        Self {
            lab,
            trials,
            factors: factors.collect(),
        }
    }

    /// A row of each combination, in the order of the summary.
    pub fn combinations(&self) -> Vec<Row> {
        self.trials.with("repeat", "1").0
    }

    /// The rows of a table that are of the same combination as this one.
    pub fn like(&self, table: &Rows, row: &Row) -> Rows {
        let is_alike = |other: &&Row| self.factors.iter().all(|it| other.text(it) == row.text(it));
        Rows(table.0.iter().filter(is_alike).cloned().collect())
    }

    /// A column's value in each of a combination's trials that has one.
    pub fn values(&self, combination: &Row, column: &str) -> Vec<f64> {
        let trials = self.like(&self.trials, combination);
        trials
            .texts(column)
            .iter()
            .filter_map(|it| it.parse().ok())
            .collect()
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Half of Student's 95% interval.
pub fn margin(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let squares: f64 = values.iter().map(|it| (it - mean(values)).powi(2)).sum();
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0)
        .unwrap()
        .inverse_cdf(0.975);
    quantile * (squares / (count - 1.0) / count).sqrt()
}
