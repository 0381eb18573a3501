//! Turns a scenario's links, shared capacity and events into a [`Layout`].

mod events;
pub mod idle;

use std::sync::Arc;
use std::time::Duration;

use super::hosts::{Hosts, Names};
use super::source::Fault;
use super::spec::{Direction, Settings, Spec, SpellsSpec};
use crate::data::{Files, trace};
use crate::network::{FULL_MTU, Layout, Link, Pairs, Patch, Place, Shared, Spells, Trace};
use crate::trial::LifeEvent;
use crate::units::short;

const MAX_BOTTLENECKS: usize = 100;

pub struct Wiring<'a> {
    hosts: &'a Hosts,
    files: &'a Files,
    pub layout: Layout,
    pub lives: Vec<LifeEvent>,
    pub trace_names: Vec<String>,
}

/// Which way an entry's settings apply.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Both,
    One,
}

impl<'a> Wiring<'a> {
    pub fn new(
        spec: &Spec,
        hosts: &'a Hosts,
        files: &'a Files,
        duration: Duration,
    ) -> Result<Self, Fault> {
        let layout = Layout {
            hosts: hosts.names.len(),
            delays: hosts.delays.clone(),
            ..Layout::default()
        };
        let mut wiring = Self {
            hosts,
            files,
            layout,
            lives: Vec::new(),
            trace_names: Vec::new(),
        };
        if let Some(settings) = &spec.default_link {
            if hosts.delays.is_some() && (settings.delay.is_some() || settings.rtt.is_some()) {
                return Fault::at(
                    "default_link",
                    "the matrix gives every pair's delay; remove it here, or list the pair under `links`",
                );
            }
            wiring.layout.default =
                Some(wiring.link("default_link", settings, Way::Both, false)?);
        } else if spec.radio.is_some() {
            wiring.layout.default = Some(Link::default());
        }
        wiring.add_links(spec)?;
        wiring.add_shared(spec)?;
        wiring.add_events(&spec.events, duration)?;
        Ok(wiring)
    }

    fn add_links(&mut self, spec: &Spec) -> Result<(), Fault> {
        for (index, entry) in spec.links.iter().enumerate() {
            let path = format!("links[{index}]");
            let (selected, way) = self.select(&path, &entry.between, &entry.from, &entry.to)?;
            let patch = self.patch(&path, &entry.settings(), way, false)?;
            self.layout.entries.push(patch);
            let mut pairs: Vec<_> = selected.iter().flat_map(Pairs::iter).collect();
            pairs.sort_unstable();
            pairs.dedup();
            for (from, to) in pairs {
                let names = || {
                    format!(
                        "from `{}` to `{}`",
                        self.hosts.names[from], self.hosts.names[to]
                    )
                };
                let measured = self.layout.measured(from, to);
                if self.layout.delays.is_some() && measured.is_none() && patch.delay.is_none() {
                    return Fault::at(
                        path,
                        format!("the matrix has no delay {}; give `rtt` here", names()),
                    );
                }
                self.checked(
                    &path,
                    Link {
                        delay: measured.unwrap_or_default(),
                        ..Link::default()
                    }
                    .patched(&patch),
                )?;
                if self.layout.listed.insert((from, to), index).is_some() {
                    return Fault::at(
                        path,
                        format!("the link {} is given twice; merge the two entries", names()),
                    );
                }
            }
        }
        Ok(())
    }

    fn add_shared(&mut self, spec: &Spec) -> Result<(), Fault> {
        for (index, entry) in spec.access.iter().enumerate() {
            let path = format!("access[{index}]");
            for (place, way) in
                self.access_places(&format!("{path}.host"), &entry.host, entry.direction)?
            {
                if self
                    .layout
                    .shared
                    .iter()
                    .any(|shared| shared.place == place)
                {
                    return Fault::at(
                        path,
                        format!(
                            "{} is given twice; merge the two entries",
                            place.describe(&self.hosts.names)
                        ),
                    );
                }
                let link = self.link(
                    &path,
                    &entry.settings(),
                    way,
                    matches!(place, Place::Uplink(_)),
                )?;
                self.layout.shared.push(Shared { place, link });
            }
        }
        for (index, entry) in spec.bottlenecks.iter().enumerate() {
            let path = format!("bottlenecks[{index}]");
            if index >= MAX_BOTTLENECKS {
                return Fault::at(
                    path,
                    format!("a scenario has at most {MAX_BOTTLENECKS} bottlenecks"),
                );
            } else if !self.bottleneck(&entry.name.0).is_empty() {
                return Fault::at(
                    path,
                    format!("two bottlenecks are called `{}`; rename one", entry.name.0),
                );
            } else if entry
                .between
                .as_ref()
                .is_some_and(|groups| groups.len() != 2)
            {
                return Fault::at(
                    path,
                    "a bottleneck lies between two groups, as in `between: [[a, b], [c, d]]`",
                );
            }
            let (selected, way) = self.select(&path, &entry.between, &entry.from, &entry.to)?;
            let link = self.link(&path, &entry.settings(), way, false)?;
            let shared = |crossed_by| Shared {
                place: Place::Bottleneck {
                    name: entry.name.0.clone(),
                    crossed_by,
                },
                link,
            };
            self.layout.shared.extend(selected.into_iter().map(shared));
        }
        Ok(())
    }

    fn bottleneck(&self, wanted: &str) -> Vec<usize> {
        let is_it = |place: &Place| matches!(place, Place::Bottleneck { name, .. } if name.eq_ignore_ascii_case(wanted));
        (0..self.layout.shared.len())
            .filter(|&index| is_it(&self.layout.shared[index].place))
            .collect()
    }

    fn access_places(
        &self,
        path: &str,
        names: &Names,
        direction: Option<Direction>,
    ) -> Result<Vec<(Place, Way)>, Fault> {
        let places = |host| match direction {
            Some(Direction::Up) => vec![(Place::Uplink(host), Way::One)],
            Some(Direction::Down) => vec![(Place::Downlink(host), Way::One)],
            None => vec![
                (Place::Uplink(host), Way::Both),
                (Place::Downlink(host), Way::Both),
            ],
        };
        Ok(self
            .hosts
            .group(path, names)?
            .into_iter()
            .flat_map(places)
            .collect())
    }

    /// The ways from each group to those after it, and unless `one_way` back again.
    fn across(&self, path: &str, groups: &[Names], one_way: bool) -> Result<Vec<Pairs>, Fault> {
        let groups: Vec<_> = groups
            .iter()
            .map(|group| self.hosts.group(path, group))
            .collect::<Result<_, _>>()?;
        let mut selected = Vec::new();
        for (place, group) in groups
            .iter()
            .enumerate()
            .take(groups.len().saturating_sub(1))
        {
            let later = groups[place + 1..].concat();
            selected.push(Pairs {
                from: group.clone(),
                to: later.clone(),
            });
            selected.extend((!one_way).then(|| Pairs {
                from: later,
                to: group.clone(),
            }));
        }
        Ok(selected)
    }

    fn select(
        &self,
        path: &str,
        between: &Option<Vec<Names>>,
        from: &Option<Names>,
        to: &Option<Names>,
    ) -> Result<(Vec<Pairs>, Way), Fault> {
        let (selected, way) = match (between, from, to) {
            (Some(groups), None, None) => (
                self.across(&format!("{path}.between"), groups, false)?,
                Way::Both,
            ),
            (None, Some(from), Some(to)) => {
                let (from, to) = (
                    self.hosts.group(&format!("{path}.from"), from)?,
                    self.hosts.group(&format!("{path}.to"), to)?,
                );
                (vec![Pairs { from, to }], Way::One)
            }
            _ => {
                return Fault::at(
                    path,
                    "give either `between: [a, b]`, or both `from` and `to`",
                );
            }
        };
        if selected.iter().all(|pairs| pairs.iter().next().is_none()) {
            return Fault::at(
                path,
                "a link needs two different hosts, as in `between: [a, b]`",
            );
        }
        Ok((selected, way))
    }

    fn link(
        &mut self,
        path: &str,
        settings: &Settings,
        way: Way,
        uplink: bool,
    ) -> Result<Link, Fault> {
        let patch = self.patch(path, settings, way, uplink)?;
        self.checked(path, Link::default().patched(&patch))
    }

    /// Refuses a link on which some key would do nothing, or not what it says.
    fn checked(&self, path: &str, link: Link) -> Result<Link, Fault> {
        let limited = link.rate.is_some()
            || link
                .trace
                .is_some_and(|trace| self.layout.traces[trace].mean_rate().is_some());
        if !limited && (link.queue.is_some() || link.aqm != Link::default().aqm) {
            Fault::at(
                path,
                "nothing queues on a link without a rate; add `rate`, or remove `queue` and `aqm`",
            )
        } else if link.reorder > 0.0 && link.delay.is_zero() && link.trace.is_none() {
            Fault::at(
                path,
                "`reorder` lets packets skip the delay, and this link has none; add `delay`",
            )
        } else if link.burst >= 1.0
            && link.loss > 0.0
            && link.loss < 1.0
            && link.gilbert().is_none()
        {
            let least = short((link.loss / (1.0 - link.loss) * 100.0).ceil() / 100.0);
            Fault::at(
                format!("{path}.burst"),
                format!(
                    "this much loss cannot come in runs so short; `burst` must be at least {least}"
                ),
            )
        } else {
            Ok(link)
        }
    }

    fn patch(
        &mut self,
        path: &str,
        given: &Settings,
        way: Way,
        uplink: bool,
    ) -> Result<Patch, Fault> {
        let refuse = |key: &str, message: &str| Fault::at(format!("{path}.{key}"), message);
        let delay = match (given.delay, given.rtt) {
            (Some(_), Some(_)) => {
                return refuse(
                    "rtt",
                    "give `delay` (one way) or `rtt` (there and back), not both",
                );
            }
            (None, Some(_)) if way == Way::One => {
                return refuse("rtt", "one direction has no round trip; use `delay`");
            }
            (delay, rtt) => delay.map(|delay| delay.0).or(rtt.map(|rtt| rtt.0 / 2)),
        };
        if given
            .burst
            .is_some_and(|burst| burst != 0.0 && !(1.0..=1e9).contains(&burst))
        {
            return refuse(
                "burst",
                "a run of lost packets is at least 1 long; 0 makes losses independent",
            );
        } else if given.mtu.is_some_and(|mtu| !(68..=FULL_MTU).contains(&mtu)) {
            return refuse("mtu", "the MTU lies between 68 and 1500 bytes");
        } else if given.spells.as_ref().is_some_and(|it| {
            !it.bad.0.is_zero() && it.good.0.min(it.bad.0) < Duration::from_millis(1)
        }) {
            return refuse("spells", "good and bad spells last at least 1ms");
        } else if given
            .spells
            .as_ref()
            .is_some_and(|it| !it.bad.0.is_zero() && it.delay.is_none() && it.loss.is_none())
        {
            return refuse(
                "spells",
                "say what worsens in a bad spell: `delay`, `loss` or both",
            );
        }
        let trace = given
            .trace
            .as_ref()
            .map(|spec| self.trace(path, &spec.file, spec.columns.as_deref()))
            .transpose()?;
        if let Some(recorded) = trace.map(|index| &*self.layout.traces[index]) {
            let (its_delay, its_loss) = recorded.state(0);
            let clashes = [
                (
                    "rate",
                    given.rate.is_some() && recorded.mean_rate().is_some(),
                ),
                ("delay", delay.and(its_delay).is_some()),
                ("loss", given.loss.is_some() && its_loss.is_some()),
            ];
            if let Some((key, _)) = clashes.into_iter().find(|clash| clash.1) {
                return refuse(
                    "trace",
                    &format!("the trace gives the {key} too; keep one of them"),
                );
            }
        }
        let spells = |it: &SpellsSpec| {
            let (delay, loss) = (
                it.delay.map(|span| span.0).unwrap_or_default(),
                it.loss.map_or(0.0, |share| share.0),
            );
            (!it.bad.0.is_zero()).then_some(Spells {
                good: it.good.0,
                bad: it.bad.0,
                delay,
                loss,
            })
        };
        let patch = Patch {
            delay,
            jitter: given.jitter.map(|span| span.0),
            jitter_shape: given.jitter_shape,
            keep_order: given.keep_order,
            loss: given.loss.map(|share| share.0),
            burst: given.burst,
            spells: given.spells.as_ref().map(spells),
            duplicate: given.duplicate.map(|share| share.0),
            corrupt: given.corrupt.map(|share| share.0),
            reorder: given.reorder.map(|share| share.0),
            mtu: given.mtu,
            rate: given.rate.map(|rate| rate.0),
            queue: given.queue.map(|size| Some(size.0)),
            aqm: given.aqm,
            trace: trace.map(Some),
        };
        Ok(patch.over(
            given
                .preset
                .map(|preset| preset.patch(uplink))
                .unwrap_or_default(),
        ))
    }

    fn trace(
        &mut self,
        path: &str,
        file: &str,
        columns: Option<&[String]>,
    ) -> Result<usize, Fault> {
        let loaded: Arc<Trace> = self
            .files
            .load(file, &format!("trace {columns:?}"), |text| {
                trace::parse(text, columns)
            })
            .map_err(|error| Fault::new(format!("{path}.trace"), error))?;
        Ok(self
            .layout
            .traces
            .iter()
            .position(|known| Arc::ptr_eq(known, &loaded))
            .unwrap_or_else(|| {
                self.layout.traces.push(loaded);
                self.trace_names.push(file.to_owned());
                self.trace_names.len() - 1
            }))
    }
}
