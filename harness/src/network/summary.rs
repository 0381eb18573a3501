//! Turns a network's counts into figures, once it has closed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::links::ClosedLink;
use super::observe::flows::{Entry, FlowStep, MOST_KEPT};
use super::observe::services::node_name;
use super::observe::steps::Steps;
use super::observe::tally::Tally;
use super::observe::{
    Bounds, Course, FlowFigures, FlowRow, Flows, Incident, LinkFigures, LinkMeter, LinkRow,
    Observed, PairFigures, RadioFigures, Service, ServiceFigures, Site, Watchlist, seconds_from,
};
use super::radio::{AirUsage, Medium};
use super::{LinkId, Network};

/// Series are kept for so many services, bottlenecks and other links, besides those that are watched.
const SERVICES_OVER_TIME: usize = 64;
const BOTTLENECKS_OVER_TIME: usize = 1024;
const IDLE_LINKS_OVER_TIME: usize = 16;
/// A flow of small packets competes for a link too, if it has this share of the data.
const COMPETING_SHARE: f64 = 0.05;
const MOST_SPELLS: usize = 4000;

impl<P> Network<P> {
    pub(super) fn observed(mut self) -> Observed {
        self.flows.include_silences(self.bounds, &self.watchlist);
        self.links.count_waits_so_far(self.bounds, self.clock);
        let (names, bounds) = (&self.layout.names, self.bounds);
        let mut observed = Observed {
            bare: self.bare,
            ..Observed::default()
        };
        if bounds.until < bounds.zero {
            return observed;
        }

        let name_of = |site| match site {
            Site::Link(id) => self.links.place(id, &self.layout).describe(&self.layout),
            Site::Nat(id) => self.layout.nats[id].name.clone(),
            Site::Path { from, to } => Service::name_of_pair(from, to, names),
        };
        observed.incidents = self.drops.finish(bounds.zero, name_of);

        let links = self.links.close(&self.layout, &self.watchlist);
        add_spells(&links, bounds, &mut observed);

        let entries = &self.flows.entries;
        let figures_of = |entry: &Entry| entry.tally.figures(entry.gaps, bounds.zero);
        let mut figures: Vec<_> = entries.iter().map(figures_of).collect();
        let medium = self.medium.as_ref();
        let mut links = Vec::from_iter(links.into_iter().map(|it| measure(it, medium, bounds)));
        observed.radio = medium.map(|medium| of_channel(medium, bounds));
        let fullest = share_out(entries, &mut figures, &mut links);

        add_links(links, &self.watchlist, bounds, &mut observed);
        add_flows(self.flows, figures, &fullest, names, bounds, &mut observed);
        observed
    }
}

fn add_spells(links: &[ClosedLink], bounds: Bounds, observed: &mut Observed) {
    let mut spells: Vec<_> = links
        .iter()
        .flat_map(|link| link.bad_spells.iter().map(move |spell| (spell, &link.name)))
        .collect();
    spells.sort_by_key(|(spell, _)| spell.start);
    let left_out = super::observe::keep_ends(&mut spells, MOST_SPELLS);

    let at_s = |time| seconds_from(bounds.zero, time);
    if left_out > 0 {
        observed.incidents.push(Incident {
            at_s: at_s(spells[MOST_SPELLS / 2 - 1].0.start),
            subject: "laglab".into(),
            what: format!("{left_out} bad spells are left out from here"),
        });
    }
    for (spell, name) in spells {
        observed.incidents.push(Incident {
            at_s: at_s(spell.start),
            subject: name.clone(),
            what: format!("bad spell, until {:.4}", at_s(spell.end)),
        });
    }
}

struct MeasuredLink {
    id: Option<LinkId>,
    is_watched: bool,
    row: LinkRow,
    meter: LinkMeter,
}

fn of_station(usage: AirUsage, bounds: Bounds) -> RadioFigures {
    let measured = (bounds.until - bounds.from).max(Duration::from_nanos(1));
    RadioFigures {
        airtime_pct: 100.0 * usage.airtime.div_duration_f64(measured),
        attempts: usage.attempts,
        retries: usage.retries,
        collisions: usage.collisions,
    }
}

fn of_channel<P>(medium: &Medium<P>, bounds: Bounds) -> RadioFigures {
    let sum = |count: fn(&AirUsage) -> u64| medium.usage.iter().map(count).sum();
    let usage = AirUsage {
        airtime: medium.busy,
        attempts: sum(|it| it.attempts),
        retries: sum(|it| it.retries),
        collisions: sum(|it| it.collisions),
    };
    of_station(usage, bounds)
}

fn measure<P>(link: ClosedLink, medium: Option<&Medium<P>>, bounds: Bounds) -> MeasuredLink {
    let meter = link.meter;
    let waits = &meter.waits_ms;
    let figures = LinkFigures {
        capacity_mbit: meter.capacity_mbit(bounds),
        utilisation_pct: meter.utilisation_pct(bounds),
        queue_delay_mean_ms: waits.mean(),
        queue_delay_p50_ms: waits.quantile(0.5),
        queue_delay_p95_ms: waits.quantile(0.95),
        queue_delay_p99_ms: waits.quantile(0.99),
        queue_delay_max_ms: waits.quantile(1.0),
        radio: link
            .station
            .zip(medium)
            .map(|(host, medium)| of_station(medium.usage[host], bounds)),
        ..LinkFigures::of(link.usage, bounds.until - bounds.from)
    };

    MeasuredLink {
        id: link.id,
        is_watched: link.is_watched,
        row: LinkRow {
            name: link.name,
            is_bottleneck: meter.is_bottleneck,
            figures,
        },
        meter,
    }
}

/// Gives each link its fairness, and each flow its share of the fullest link that it crossed. It returns that link's
/// rank for each flow, which is higher for a fuller one.
fn share_out(
    entries: &[Entry],
    figures: &mut [FlowFigures],
    links: &mut [MeasuredLink],
) -> Vec<usize> {
    let mut crossing = BTreeMap::<LinkId, Vec<usize>>::new();
    for (place, entry) in entries.iter().enumerate() {
        for &link in &entry.crossed {
            crossing.entry(link).or_default().push(place);
        }
    }

    // The fullest comes last, so that its shares stand.
    let fullness = |link: &MeasuredLink| link.row.figures.utilisation_pct.unwrap_or(0.0);
    links.sort_by(|a, b| fullness(a).total_cmp(&fullness(b)));

    let mut fullest = vec![0; entries.len()];
    for (rank, link) in links.iter_mut().enumerate() {
        let Some(places) = link.id.and_then(|id| crossing.get(&id)) else {
            continue;
        };
        let total: u64 = places.iter().map(|&place| figures[place].bytes).sum();
        if total == 0 {
            continue;
        }

        let mut competing = Vec::new();
        for &place in places {
            let entry = &entries[place];
            let flow = &mut figures[place];
            let share = flow.bytes as f64 / total as f64;
            flow.share_pct = Some(100.0 * share);
            fullest[place] = rank;
            if entry.key.is_some() && (entry.tally.is_bulk() || share >= COMPETING_SHARE) {
                competing.push(place);
            }
        }
        let competing: Vec<_> = competing.iter().map(|&place| &figures[place]).collect();
        link.row.figures.fairness = jain(&rates_at_busiest(&competing));
    }
    fullest
}

/// Flows compete only while they overlap. These are the rates of the most that were going in the middle of any one.
fn rates_at_busiest(flows: &[&FlowFigures]) -> Vec<f64> {
    let sorted = |time: fn(&FlowFigures) -> f64| {
        let mut times: Vec<_> = flows.iter().map(|flow| time(flow)).collect();
        times.sort_by(f64::total_cmp);
        times
    };
    let starts = sorted(|it| it.start_s);
    let ends = sorted(|it| it.end_s);
    let going_at = |&time: &f64| {
        starts.partition_point(|&it| it <= time) - ends.partition_point(|&it| it < time)
    };

    let middles = flows.iter().map(|it| it.start_s.midpoint(it.end_s));
    let busiest = middles.max_by_key(going_at).unwrap_or_default();
    let going = flows
        .iter()
        .filter(|it| (it.start_s..=it.end_s).contains(&busiest));
    going.filter_map(|flow| flow.mbit).collect()
}

/// Jain, Chiu and Hawe's index (1984): 1 for equal rates, and 1/n if one of n has it all.
fn jain(rates: &[f64]) -> Option<f64> {
    let sum: f64 = rates.iter().sum();
    let squares: f64 = rates.iter().map(|rate| rate * rate).sum();
    (rates.len() > 1 && squares > 0.0).then(|| sum * sum / (rates.len() as f64 * squares))
}

fn add_links(
    mut links: Vec<MeasuredLink>,
    watchlist: &Watchlist,
    bounds: Bounds,
    observed: &mut Observed,
) {
    links.sort_by_cached_key(|link| {
        let figures = &link.row.figures;
        let waited_us = figures.queue_delay_p95_ms.unwrap_or(0.0) * 1e3;
        let kbit = figures.mbit.unwrap_or(0.0) * 1e3;
        let weight = (link.row.is_bottleneck, waited_us as u64, kbit as u64);
        (Reverse(weight), link.id)
    });

    let bottlenecks = links.partition_point(|link| link.row.is_bottleneck);
    if bottlenecks > BOTTLENECKS_OVER_TIME {
        observed.notes.push(format!(
            "of {bottlenecks} bottlenecks, only the {BOTTLENECKS_OVER_TIME} with the longest queues are in series.csv and the plots"
        ));
    }
    if links.len() > MOST_KEPT {
        observed.notes.push(format!(
            "of {} links, links.csv has only {MOST_KEPT}: the bottlenecks, and then the busiest",
            links.len()
        ));
    }

    let idle = usize::from(watchlist.follows_idle_links) * IDLE_LINKS_OVER_TIME;
    let followed = (bottlenecks + idle).min(BOTTLENECKS_OVER_TIME);
    for (place, link) in links.into_iter().enumerate() {
        if place < followed || link.is_watched {
            let courses = link.meter.courses(&link.row.name, bounds);
            observed.courses.extend(courses);
        }
        if place < MOST_KEPT || link.is_watched {
            observed.links.push(link.row);
        }
    }
}

fn add_flows(
    mut flows: Flows,
    figures: Vec<FlowFigures>,
    fullest: &[usize],
    names: &[String],
    bounds: Bounds,
    observed: &mut Observed,
) {
    observed.notes.extend(omissions(&flows));

    let mut of_services = vec![Sum::default(); flows.services.len()];
    let mut of_pairs = vec![Sum::default(); flows.pairs.len()];
    for ((entry, figures), &link) in flows.entries.iter().zip(figures).zip(fullest) {
        if entry.tally.is_empty() {
            continue;
        }
        of_pairs[entry.pair].add(&entry.tally, &figures, link);
        if let Some(place) = entry.service {
            of_services[place].add(&entry.tally, &figures, link);
        }
        observed.flows.push(row(entry, figures, &flows, names));
    }

    for (pair, sum) in flows.pairs.iter().zip(of_pairs) {
        if let Some(figures) = sum.figures(pair.gaps, bounds) {
            let (from, to) = (pair.from, pair.to);
            observed.pairs.push(PairFigures { from, to, figures });
        }
    }
    observed.pairs.sort_by_key(|pair| (pair.from, pair.to));

    let entries = std::mem::take(&mut flows.services).into_iter();
    let mut services: Vec<_> = entries
        .zip(of_services)
        .filter(|(entry, _)| entry.is_watched || !flows.is_games(entry.service))
        .filter_map(|(entry, sum)| Some((sum.figures(entry.gaps, bounds)?, entry)))
        .collect();
    services.sort_by_key(|(figures, _)| Reverse((figures.bytes, figures.packets)));
    if services.len() > SERVICES_OVER_TIME {
        observed.notes.push(format!(
            "flows.csv has more than {SERVICES_OVER_TIME} named flows; only the largest, and those under `expect`, have intervals and series"
        ));
    }

    for (place, (figures, entry)) in services.into_iter().enumerate() {
        if place < SERVICES_OVER_TIME || entry.is_watched {
            let name = entry.service.name(names);
            let courses = entry.steps.map(|steps| courses(&name, steps, bounds));
            observed.courses.extend(courses.into_iter().flatten());
            observed.services.push(ServiceFigures {
                name,
                cc: None,
                figures,
            });
        }
    }
}

/// Several flows together.
#[derive(Clone, Default)]
struct Sum {
    tally: Tally,
    /// Of the fullest link that any of them crossed, which has this rank.
    share_pct: Option<f64>,
    link: usize,
}

impl Sum {
    fn add(&mut self, tally: &Tally, figures: &FlowFigures, link: usize) {
        self.tally.merge(tally);
        if link > self.link {
            self.link = link;
            self.share_pct = None;
        }
        if let Some(share) = figures.share_pct.filter(|_| link == self.link) {
            *self.share_pct.get_or_insert(0.0) += share;
        }
    }

    fn figures(&self, gaps: super::observe::tally::Gaps, bounds: Bounds) -> Option<FlowFigures> {
        (!self.tally.is_empty()).then(|| FlowFigures {
            share_pct: self.share_pct,
            ..self.tally.figures(gaps, bounds.zero)
        })
    }
}

fn row(entry: &Entry, figures: FlowFigures, flows: &Flows, names: &[String]) -> FlowRow {
    let pair = &flows.pairs[entry.pair];
    let service = entry.service.map(|place| flows.services[place].service);
    let has_ports = service.is_some_and(|it| it.protocol.has_ports());
    let key = entry.key.filter(|_| has_ports);

    FlowRow {
        from: node_name(pair.from, names).to_owned(),
        to: node_name(pair.to, names).to_owned(),
        protocol: service.map(|it| it.protocol.to_string()),
        from_port: key.map(|key| key.from_port),
        to_port: key.map(|key| key.to_port),
        name: match service {
            Some(service) => service.name(names),
            None => Service::name_of_pair(pair.from, pair.to, names),
        },
        cc: None,
        figures,
    }
}

fn omissions(flows: &Flows) -> Vec<String> {
    let mut notes = Vec::new();
    if flows.entries.iter().any(|entry| entry.key.is_none()) {
        notes.push(format!(
            "there were more than {MOST_KEPT} flows; flows.csv adds the later ones up in rows without ports, and they are not in any link's fairness"
        ));
    }
    if flows.left_out > 0 {
        notes.push(format!(
            "more than {MOST_KEPT} pairs of hosts talked; the later ones' {} packets are not in flows.csv or pairs.csv",
            flows.left_out
        ));
    }
    notes
}

fn courses(name: &str, steps: Steps<FlowStep>, bounds: Bounds) -> [Course; 3] {
    let stepped = steps.finish(bounds.until - bounds.zero);
    [
        Course::of_flow(name, "mbit", &stepped, |span, step| {
            Some(step.payload_bytes as f64 * 8e-6 / (span.end - span.start).as_secs_f64())
        }),
        Course::of_flow(name, "delay_mean_ms", &stepped, |_, step| {
            (step.delivered > 0).then(|| step.delay_sum_ms / step.delivered as f64)
        }),
        Course::of_flow(name, "loss_pct", &stepped, |_, step| {
            let ended = step.delivered + step.lost;
            (ended > 0).then(|| 100.0 * step.lost as f64 / ended as f64)
        }),
    ]
}
