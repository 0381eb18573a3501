//! The laglab testbed: scenario → trials → back end → store → analysis → report.
//!
//! This library exists for the binary, its tests and its fuzzers. It is not a stable interface; games use `laglab-node`.

pub mod address;
pub mod analysis;
pub mod backend;
pub mod campaign;
pub mod cli;
pub mod console;
pub mod data;
pub mod deliveries;
pub mod distribution;
pub mod game;
pub mod ids;
pub mod machine;
pub mod map;
pub mod measure;
pub mod meter;
pub mod metrics;
pub mod network;
pub mod outcome;
pub mod overlay;
pub mod parallel;
pub mod recorder;
pub mod report;
pub mod scenario;
pub mod store;
pub mod sys;
pub mod text;
pub mod timing;
pub mod traffic;
pub mod trial;
pub mod units;
