//! Measurements as a stream of samples, and what a trial keeps of them.

pub mod lines;

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a figure describes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// The whole trial, with the samples of all its hosts pooled.
    All,
    Host(String),
}

impl Subject {
    pub fn host(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::Host(name) => Some(name),
        }
    }
}

/// From time zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    At(Duration),
    /// It came in a batch, so only these bounds are known.
    Untimed {
        earliest: Duration,
        latest: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Number(f64),
    Truth(bool),
}

impl Value {
    pub fn as_number(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Truth(truth) => f64::from(truth),
        }
    }

    pub fn domain(self) -> Domain {
        match self {
            Self::Truth(_) => Domain::Truths,
            Self::Number(0.0 | 1.0) => Domain::ZerosAndOnes,
            Self::Number(_) => Domain::Numbers,
        }
    }
}

pub struct Sample<'a> {
    pub when: When,
    pub subject: &'a Subject,
    pub metric: &'a str,
    pub value: Value,
}

/// The narrowest set that some values all lie in. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    #[default]
    Truths,
    ZerosAndOnes,
    Numbers,
}

/// One metric of one subject over one trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub subject: Subject,
    pub metric: String,
    pub digest: Digest,
}

/// Some samples in a few numbers. Only a count can have no samples, and its figures are then all 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Digest {
    pub samples: u64,
    pub sum: f64,
    /// Format 1 did not keep it.
    pub p01: Option<f64>,
    pub p50: f64,
    pub p99: f64,
    pub domain: Domain,
}

impl Digest {
    /// Of a figure that a trial has once, as laglab's own are.
    pub fn of_one(value: f64) -> Self {
        Self {
            samples: 1,
            sum: value,
            p01: Some(value),
            p50: value,
            p99: value,
            domain: Domain::Numbers,
        }
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.samples.max(1) as f64
    }
}

/// One metric of one subject, step by step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeSeries {
    pub subject: Subject,
    pub metric: String,
    /// In seconds. It is a tenth of a second times a power of two, so that trials of any length can be pooled.
    pub step: f64,
    /// Only those with samples, in order.
    pub bins: Vec<Bin>,
    /// Samples that are in no bin.
    pub untimed: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bin {
    pub index: u32,
    pub samples: u32,
    pub sum: f64,
}
