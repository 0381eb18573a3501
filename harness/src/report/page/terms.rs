//! The few terms of a report, each of which is explained where it first appears.

use laglab_node::Mode;

use crate::units::short;

pub struct Term {
    /// Its use is told by these words.
    sign: &'static str,
    pub explanation: String,
}

const ALWAYS_THE_SAME: [(&str, &str); 12] = [
    (
        "orst pair",
        "The worst pair is the sender and receiver with the highest share lost or late in a trial.",
    ),
    (
        "lowest pair",
        "The slowest pair is the one with the highest median latency.",
    ),
    (
        "ire overhead",
        "Wire overhead is the extra bytes that a mode sends, headers included, as a share of what the plain game would.",
    ),
    (
        "onverge",
        "A trial has converged when the first change of path is ordered.",
    ),
    (
        "to settle",
        "It has settled at the last change of path before a quiet spell.",
    ),
    (
        " react",
        "The time to react runs from harm to a path until messages come over another.",
    ),
    (
        "ombination",
        "A combination is one mode or variant with one value of each swept key.",
    ),
    (
        "95% interval",
        "The 95% interval is the range in which the mean of very many trials would probably lie.",
    ),
    (
        "to matter",
        "A change matters if it is as large as the least that `laglab compare` would flag.",
    ),
    (
        "airness",
        "Fairness is Jain's index, which is 1 when all flows get equal shares.",
    ),
    (
        "of each flow",
        "A flow is one direction of traffic between two hosts, named by its protocol and port.",
    ),
    (
        "not carried",
        "A metric that is not carried comes from a program whose packets no mode touched.",
    ),
];

impl Term {
    /// Signs leave out a first letter that may be a capital.
    pub(super) fn is_in(&self, text: &str) -> bool {
        text.contains(self.sign)
    }

    pub fn all(modes: &[Mode], deadlines_ms: &[f64]) -> Vec<Self> {
        let deadline = match deadlines_ms {
            [only] => format!("the deadline of {} ms", short(*only)),
            _ => "the deadline".into(),
        };
        let mut terms = vec![Self {
            sign: "ost or late",
            explanation: format!(
                "A message is lost or late unless it arrives within {deadline}, one way."
            ),
        }];

        terms.extend(ALWAYS_THE_SAME.map(|(sign, explanation)| Self {
            sign,
            explanation: explanation.into(),
        }));
        terms.extend(modes.iter().map(|&mode| Self {
            sign: mode.name(),
            explanation: format!("In {mode}, {}.", what_it_does(mode)),
        }));
        terms
    }
}

fn what_it_does(mode: Mode) -> &'static str {
    match mode {
        Mode::P2p => "hosts send straight to one another",
        Mode::Angel => "a master orders a relay when probes find a path past a threshold",
        Mode::Adaptive => {
            "each sender picks the paths and repairs that bring the most messages in time"
        }
        Mode::Server => "all messages go through a server",
        Mode::ServerLocation => "the server gives direct links to players who are close",
        Mode::ServerAdaptive => "the server gives direct links where they measure better",
    }
}
