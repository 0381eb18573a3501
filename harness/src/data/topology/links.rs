//! A file's edges, as links with a delay.

use std::collections::BTreeMap;
use std::time::Duration;

use super::places::{self, Place};
use super::{Assumptions, Element, FileRouter, Graph, UNKNOWN_DELAY};
use crate::data::Flaw;
use crate::units::{RATES, Span};

/// Two thirds of the speed of light in a vacuum.
const FIBRE_KM_A_SECOND: f64 = 200_000.0;
/// Further than the Moon.
const MAX_KM: f64 = 1e6;

#[derive(Clone, Debug, PartialEq)]
pub struct FileLink {
    /// Places among the file's routers.
    pub from: usize,
    pub to: usize,
    pub is_one_way: bool,
    pub delay: Duration,
    pub loss: f64,
    /// Bits a second.
    pub rate: Option<f64>,
    basis: Basis,
}

/// What a link's delay rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Basis {
    Latency,
    Length,
    GuessedPlace,
    Nothing,
}

/// Also completes the routers, by what their neighbours show.
pub(super) fn read(
    graph: &Graph,
    routers: &mut [FileRouter],
    assumptions: &mut Assumptions,
) -> Result<Vec<FileLink>, Flaw> {
    let ends = ends_of(&graph.edges, routers)?;
    let mut neighbours = vec![Vec::new(); routers.len()];
    for &[from, to] in &ends {
        neighbours[from].push(to);
        neighbours[to].push(from);
    }

    for others in &mut neighbours {
        others.sort_unstable();
        others.dedup();
    }

    let mut places: Vec<_> = routers.iter().map(|it| Place::new(it.place?)).collect();
    places::guess_missing(&mut places, &neighbours);

    let mut links = Vec::new();
    for (edge, &ends) in graph.edges.iter().zip(&ends) {
        let (delay, basis) = delay_of(edge, ends, routers, &places)?;
        let jitter = edge.quantity::<Span>("jitter")?;
        assumptions.ignored_jitters += usize::from(jitter.is_some_and(|it| !it.0.is_zero()));

        let [from, to] = ends;
        if from == to && basis != Basis::Latency {
            assumptions.ignored_self_loops += 1;
            continue;
        }
        links.push(FileLink {
            from,
            to,
            is_one_way: from == to || edge.flag("directed").unwrap_or(graph.is_directed),
            delay,
            loss: loss_of(edge)?,
            rate: edge
                .number("linkspeedraw")?
                .filter(|rate| RATES.contains(rate)),
            basis,
        });
    }

    for (router, place) in routers.iter_mut().zip(places) {
        if router.place.is_none() && place.is_some() {
            router.place = place.map(Place::degrees);
            assumptions.guessed_places += 1;
        }
    }
    assumptions.cut_off = keep_hosts_to_largest_part(routers, &neighbours);

    let edges = links.len();
    let links = merge_parallel(links);
    assumptions.parallel_edges = edges - links.len();
    count_gaps(&links, assumptions);
    Ok(links)
}

fn ends_of(edges: &[Element], routers: &[FileRouter]) -> Result<Vec<[usize; 2]>, Flaw> {
    let by_id: BTreeMap<_, _> = routers.iter().map(|it| it.id.as_str()).zip(0..).collect();
    let end = |edge: &Element, name| match edge.text(name).map(|id| (id, by_id.get(id))) {
        Some((_, Some(&router))) => Ok(router),
        Some((id, None)) => edge.flaw(format!(
            "this edge's `{name}` is `{id}`, and no node has that id"
        )),
        None => edge.flaw(format!("this edge has no `{name}`")),
    };

    let both = |edge| Ok([end(edge, "source")?, end(edge, "target")?]);
    edges.iter().map(both).collect()
}

fn delay_of(
    edge: &Element,
    ends: [usize; 2],
    routers: &[FileRouter],
    places: &[Option<Place>],
) -> Result<(Duration, Basis), Flaw> {
    if let Some(latency) = edge
        .quantity::<Span>("latency")?
        .or(edge.quantity("delay")?)
    {
        return Ok((latency.0, Basis::Latency));
    }

    let in_fibre = |km: f64| Duration::from_micros((km / FIBRE_KM_A_SECOND * 1e6).round() as u64);
    match edge.number("dist")? {
        Some(km @ 0.0..=MAX_KM) => return Ok((in_fibre(km), Basis::Length)),
        Some(km) => return edge.flaw(format!("`dist` is in km, and cannot be {km}")),
        None => {}
    }

    for router in ends.map(|end| &routers[end]) {
        if router.place.is_some_and(|it| Place::new(it).is_none()) {
            return edge.flaw(format!(
                "this edge has no `dist` or `latency`, and the coordinates of `{}` are not degrees",
                router.name
            ));
        }
    }
    let is_guessed = ends.iter().any(|&end| routers[end].place.is_none());
    Ok(match ends.map(|end| places[end]) {
        [Some(from), Some(to)] if is_guessed => (in_fibre(from.km_to(to)), Basis::GuessedPlace),
        [Some(from), Some(to)] => (in_fibre(from.km_to(to)), Basis::Length),
        _ => (UNKNOWN_DELAY, Basis::Nothing),
    })
}

fn loss_of(edge: &Element) -> Result<f64, Flaw> {
    match edge.number("packet_loss")?.unwrap_or(0.0) {
        loss @ 0.0..=1.0 => Ok(loss),
        loss => edge.flaw(format!(
            "`packet_loss` lies between 0 and 1, and cannot be {loss}"
        )),
    }
}

/// Routes would use only one of them. Equally quick ones are taken for a bundle.
fn merge_parallel(links: Vec<FileLink>) -> Vec<FileLink> {
    let mut merged = BTreeMap::<_, FileLink>::new();
    for link in links {
        let mut ends = [link.from, link.to];
        if !link.is_one_way {
            ends.sort_unstable();
        }

        let key = (ends, link.is_one_way);
        match merged.get_mut(&key) {
            Some(known) if known.delay < link.delay => {}
            Some(known) if known.delay == link.delay => {
                known.rate = known.rate.zip(link.rate).map(|(one, other)| one + other);
            }
            _ => _ = merged.insert(key, link),
        }
    }
    merged.into_values().collect()
}

fn count_gaps(links: &[FileLink], assumptions: &mut Assumptions) {
    let count = |test: fn(&FileLink) -> bool| links.iter().filter(|link| test(link)).count();
    assumptions.links = links.len();
    assumptions.guessed_lengths = count(|it| it.basis == Basis::GuessedPlace);
    assumptions.unknown_lengths = count(|it| it.basis == Basis::Nothing);
    assumptions.zero_lengths = count(|it| it.basis == Basis::Length && it.delay.is_zero());
    // Shadow, whose edges have a latency, limits only hosts.
    assumptions.unknown_rates = count(|it| it.basis != Basis::Latency && it.rate.is_none());
}

/// Says how many routers lie outside it.
fn keep_hosts_to_largest_part(routers: &mut [FileRouter], neighbours: &[Vec<usize>]) -> usize {
    let mut is_seen = vec![false; routers.len()];
    let mut largest = Vec::new();
    for first in 0..routers.len() {
        let mut part = Vec::new();
        let mut frontier = vec![first];
        while let Some(router) = frontier.pop() {
            if !std::mem::replace(&mut is_seen[router], true) {
                part.push(router);
                frontier.extend(&neighbours[router]);
            }
        }
        if part.len() > largest.len() {
            largest = part;
        }
    }

    largest.sort_unstable();
    let has_candidates = largest.iter().any(|&router| routers[router].takes_hosts);
    for (index, router) in routers.iter_mut().enumerate() {
        let is_inside = largest.binary_search(&index).is_ok();
        router.takes_hosts = is_inside && (router.takes_hosts || !has_candidates);
    }
    routers.len() - largest.len()
}
