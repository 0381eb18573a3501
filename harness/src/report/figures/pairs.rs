//! Whose messages a plot of the game shows: all pairs', or those of a pair that the tables single out.

use super::shown::{PanelOf, Sample, Shown, Trials};
use crate::distribution::Distribution;
use crate::network::Host;
use crate::outcome::{Detail, Step};

/// More different pairs than this are only counted.
const MOST_NAMED: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Pairs {
    All,
    /// With the most messages lost or late.
    Worst,
    /// With the highest median latency.
    Slowest,
}

pub struct Messages<'a> {
    pub pair: Option<(Host, Host)>,
    /// From `measure_from` on, as `latency_ms` is.
    pub sent: Option<u64>,
    pub latency_ms: &'a Distribution,
    pub steps: &'a [Step],
}

impl Pairs {
    /// Format 1 kept only the worst pair, and chose that in another way than its tables did.
    pub fn are_those_of_tables(shown: &Shown) -> bool {
        shown.samples().all(|it| it.first().slowest.is_some())
    }

    pub fn or_as_stored(self, shown: &Shown) -> Self {
        match self {
            Self::Slowest if !Self::are_those_of_tables(shown) => Self::Worst,
            _ => self,
        }
    }

    pub fn of(self, detail: &Detail) -> Messages<'_> {
        match (self, &detail.slowest) {
            (Self::All, _) => Messages {
                pair: None,
                sent: detail.sent.map(|it| it.all),
                latency_ms: &detail.latency_ms,
                steps: &detail.all_steps,
            },
            (Self::Slowest, Some(slowest)) => Messages {
                pair: Some((slowest.from, slowest.to)),
                sent: Some(slowest.sent),
                latency_ms: &slowest.latency_ms,
                steps: &slowest.steps,
            },
            _ => Messages {
                pair: detail.worst_pair,
                sent: detail.sent.map(|it| it.worst),
                latency_ms: &detail.worst_latency_ms,
                steps: &detail.worst_steps,
            },
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::All => "all pairs",
            Self::Worst => "the worst pair",
            Self::Slowest => "the slowest pair",
        }
    }

    pub fn explain(self, shown: &Shown) -> &'static str {
        match self {
            Self::All => "",
            _ if Self::are_those_of_tables(shown) => {
                " The pair is named in brackets. As in the tables, each trial has its own."
            }
            _ => {
                " The pair is named in brackets. It is the one that lost and waited most, and may not be the tables'."
            }
        }
    }

    /// As `a→b`, or `a→b or b→a` if the trials differ.
    fn name(self, sample: &Sample, trials: Trials) -> Option<String> {
        let mut pairs = Vec::new();
        for pair in sample
            .trials(trials)
            .iter()
            .filter_map(|it| self.of(it).pair)
        {
            if !pairs.contains(&pair) {
                pairs.push(pair);
            }
        }

        // Hosts that are picked at random have other names in each trial.
        let name = |&(from, to): &(Host, Host)| {
            let hosts = &sample.pairs.hosts;
            Some(format!("{}→{}", hosts.get(from)?, hosts.get(to)?))
        };
        let has_same_hosts = !sample.has_random_hosts;
        match pairs.len() {
            0 => None,
            ..=MOST_NAMED if has_same_hosts => {
                Some(Vec::from_iter(pairs.iter().filter_map(name)).join(" or "))
            }
            _ if sample.trials(trials).len() == 1 => name(&pairs[0]),
            _ => Some(format!("{} and others", name(&pairs[0])?)),
        }
    }

    /// Names the pairs in the legend if that belongs to one panel, and otherwise in the headings.
    pub fn name_in(self, panels: &mut [PanelOf], trials: Trials) {
        let is_alone = panels.len() == 1;
        for PanelOf { panel, members } in panels {
            let mut names = Vec::new();
            for (sample, curve) in members.iter() {
                let Some(name) = self.name(sample, trials) else {
                    continue;
                };
                let own = panel.series.iter_mut().find(|it| it.label == curve.label);

                match own {
                    _ if curve.label.is_empty() => names.push(name),
                    Some(series) if is_alone => series.label += &format!(" ({name})"),
                    _ => names.push(format!("{}: {name}", curve.label)),
                }
            }
            if !names.is_empty() {
                let heading = format!("{} ({})", panel.heading, names.join("; "));
                panel.heading = heading.trim_start().into();
            }
        }
    }
}
