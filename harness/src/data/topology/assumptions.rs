//! What a topology file left open.

use super::UNKNOWN_DELAY;
use crate::units::{counted, show_span};

/// Each is a count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assumptions {
    pub links: usize,
    /// Links whose delay rests on a guessed place, and the routers that were placed so.
    pub guessed_lengths: usize,
    pub guessed_places: usize,
    pub unknown_lengths: usize,
    pub zero_lengths: usize,
    pub unknown_rates: usize,
    pub parallel_edges: usize,
    pub ignored_self_loops: usize,
    pub ignored_jitters: usize,
    pub hyperedges: usize,
    pub renamed: usize,
    /// Routers outside the largest connected part.
    pub cut_off: usize,
}

impl Assumptions {
    /// The scenario may give every link a delay or a rate, and then none was assumed.
    pub fn sentences(&self, has_own_delay: bool, has_own_rate: bool) -> Vec<String> {
        let of_links = |count: usize| format!("{count} of {}", counted(self.links, "link"));
        let mut sentences = Vec::new();
        let mut say = |count: usize, sentence: String| {
            if count > 0 {
                sentences.push(sentence);
            }
        };

        if !has_own_delay {
            say(
                self.guessed_lengths,
                format!(
                    "{} without coordinates went between their neighbours, which decides the delay of {}",
                    counted(self.guessed_places, "router"),
                    of_links(self.guessed_lengths)
                ),
            );
            say(
                self.unknown_lengths,
                format!(
                    "nothing gives the length of {}, and each takes {}; `each_link` can set a `delay`",
                    of_links(self.unknown_lengths),
                    show_span(UNKNOWN_DELAY)
                ),
            );
            say(
                self.zero_lengths,
                format!(
                    "both ends are in one place for {}, so those have no delay",
                    of_links(self.zero_lengths)
                ),
            );
        }
        if !has_own_rate {
            say(
                self.unknown_rates,
                format!(
                    "no speed is given for {}, so those are unlimited; `each_link` can set a `rate`",
                    of_links(self.unknown_rates)
                ),
            );
        }

        say(
            self.parallel_edges,
            format!(
                "{} merged into others: the quickest counts, and the speeds of equally quick ones add up",
                counted(self.parallel_edges, "parallel edge")
            ),
        );
        say(
            self.ignored_self_loops,
            format!(
                "{} from a router to itself had no `latency`, and went unused",
                counted(self.ignored_self_loops, "edge")
            ),
        );
        say(
            self.ignored_jitters,
            format!(
                "the `jitter` of {} went unused, as it does in Shadow",
                counted(self.ignored_jitters, "edge")
            ),
        );
        say(
            self.hyperedges,
            format!(
                "each `hyperedge` node ({}) is taken for a router",
                self.hyperedges
            ),
        );
        say(
            self.renamed,
            format!(
                "{} routers share labels, and have their ids added to them",
                self.renamed
            ),
        );
        say(
            self.cut_off,
            format!(
                "the largest connected part leaves out {}, where no host is drawn",
                counted(self.cut_off, "router")
            ),
        );
        sentences
    }
}
