//! Gives the same text to every parser of users' files.
#![no_main]

use std::sync::Arc;

use laglab::data::{Files, Remarks, matrix::Matrix, movement, topology::Topology, trace};
use laglab::scenario::{Scenario, Setting, Source};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let remarks = &mut Remarks::default();
    let _ = (
        Matrix::parse(text, remarks).map(|matrix| matrix.missing()),
        movement::parse(text, remarks),
        Topology::parse(text),
        text.parse::<Setting>(),
    );
    if let Ok(trace) = trace::parse(text, None, remarks) {
        let _ = (
            trace.longest_gap(),
            trace.state(1 << 40),
            trace
                .mean_rate()
                .map(|_| trace.finish(&mut Default::default(), 1 << 33, 1500)),
        );
    }
    // A scenario's paths would lead the fuzzer to read whatever it spelt.
    if !text.contains(['/', '\\']) {
        let files = Arc::new(Files::new("/nonexistent".into()));
        if let Ok(scenario) =
            Source::parse("fuzz".into(), text).and_then(|source| Scenario::new(source, files))
        {
            let _ = scenario.trial(scenario.modes().first().copied(), 1);
        }
    }
});
