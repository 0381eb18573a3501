//! What the kernel's parts cannot do.

use std::collections::BTreeMap;
use std::time::Duration;

use super::stages::{has_delay_table, is_in_bytes};
use super::timeline::{self, LinkKey};
use crate::network::{Action, AqmKind, FULL_MTU, JitterShape, Layout, Limit, LinkView, Patch};
use crate::trial::Trial;

const MAX_HOSTS: usize = 64;
const MAX_ROUTERS: usize = 64;
/// netem keeps jitter in 31 bits of ns, and a uniform one is 1.7 times its deviation.
const MAX_JITTER: Duration = Duration::from_secs(1);
/// tc counts in these.
const MICROSECOND: Duration = Duration::from_micros(1);

fn first(refusals: impl IntoIterator<Item = (bool, &'static str)>) -> Option<&'static str> {
    refusals
        .into_iter()
        .find_map(|(applies, what)| applies.then_some(what))
}

pub fn refusal(trial: &Trial) -> Option<&'static str> {
    let watched = (!trial.watched.is_empty()).then_some("flows or links under `expect`");
    of_layout(&trial.layout)
        .or(watched)
        .or(trial.has_overlay().then_some("`overlay`"))
        .or_else(|| over_time(trial))
}

fn of_layout(layout: &Layout) -> Option<&'static str> {
    let any = |test: fn(Patch) -> bool| layout.settings().any(test);
    let has_change = |test: fn(&Action) -> bool| layout.changes.iter().any(|it| test(&it.action));
    let has_other_mtu = any(|it| it.mtu.is_some_and(|mtu| mtu < FULL_MTU))
        || layout.host_mtus().iter().any(|&mtu| mtu > FULL_MTU);

    first([
        (layout.hosts > MAX_HOSTS, "more than 64 hosts"),
        (layout.routers().len() > MAX_ROUTERS, "more than 64 routers"),
        (
            layout.wires().any(|it| it.from == it.to),
            "a link from a router to itself",
        ),
        (layout.radio.is_some(), "`radio`"),
        (!layout.nats.is_empty(), "`nats`"),
        (
            layout.interfaces.iter().any(|it| it.name.is_some()),
            "`interface`",
        ),
        (
            has_change(|it| matches!(it, Action::Carrier { .. })),
            "`down` and `up` of a host's interface",
        ),
        (
            has_change(|it| matches!(it, Action::Readdress { .. })),
            "`readdress`",
        ),
        (!layout.traces.is_empty(), "`trace`"),
        (any(|it| it.spells.flatten().is_some()), "`spells`"),
        (any(|it| it.police.flatten().is_some()), "`police`"),
        (any(|it| it.drop.flatten().is_some()), "`drop`"),
        (
            any(|it| it.aqm.is_some_and(|aqm| aqm.kind == AqmKind::Dualpi2)),
            "`aqm: dualpi2`",
        ),
        (
            any(|it| it.jitter_shape == Some(JitterShape::LongTail)),
            "`jitter_shape: long-tail`",
        ),
        (any(|it| it.jitter > Some(MAX_JITTER)), "a `jitter` over 1s"),
        (has_other_mtu, "`mtu`"),
    ])
}

/// What a link has had so far.
#[derive(Default)]
struct History {
    has_had_table: bool,
    queue: Option<LinkView>,
}

fn over_time(trial: &Trial) -> Option<&'static str> {
    let mut histories = BTreeMap::<LinkKey, History>::new();
    timeline::moments(trial).find_map(|moment| {
        let mut links = moment.links.iter();
        links.find_map(|(&key, link)| of_link(link).or(histories.entry(key).or_default().add(link)))
    })
}

fn of_link(link: &LinkView) -> Option<&'static str> {
    let settings = &link.settings;
    let has_delay = settings.delay >= MICROSECOND;
    let is_tiny = match link.limit {
        Limit::Packets(packets) => packets == 0,
        Limit::Bytes(bytes) | Limit::AboutBytes(bytes) => bytes < FULL_MTU.into(),
        Limit::None => false,
    };

    first([
        (
            !settings.jitter.is_zero() && !has_delay,
            "`jitter` without a `delay`",
        ),
        (
            settings.reorder > 0.0 && !has_delay,
            "`reorder` without a `delay`",
        ),
        (is_tiny, "a `queue` under one full-size packet"),
        (
            is_in_bytes(link) && settings.aqm.kind != AqmKind::DropTail,
            "an `aqm` whose `queue` is not in packets",
        ),
    ])
}

impl History {
    fn add(&mut self, link: &LinkView) -> Option<&'static str> {
        // netem never forgets its table of delays.
        let has_table = has_delay_table(&link.settings);
        let is_reshaped = self.has_had_table && !has_table && !link.settings.jitter.is_zero();
        self.has_had_table |= has_table;

        // Another kind of queue in a queue's place would drop all that waits.
        let has_rate = link.settings.rate.is_some();
        let earlier = self.queue.filter(|_| has_rate);
        if has_rate {
            self.queue = Some(*link);
        }

        first([
            (is_reshaped, "an event that changes `jitter_shape`"),
            (
                earlier.is_some_and(|it| it.settings.aqm.kind != link.settings.aqm.kind),
                "an event that changes the kind of `aqm`",
            ),
            (
                earlier.is_some_and(|it| is_in_bytes(&it) != is_in_bytes(link)),
                "an event that changes a `queue` to or from bytes",
            ),
        ])
    }
}

/// What it does, but not as `pipe` would.
pub fn caveats(trial: &Trial) -> Vec<String> {
    let unseen = (!trial.is_game_only()).then(|| "on netem laglab does not see the packets, so there are no figures of flows, and those of links are only the kernel's counts over the whole trial; `--backend pipe` has all".into());
    on_jitter(trial).into_iter().chain(unseen).collect()
}

fn on_jitter(trial: &Trial) -> Option<String> {
    let keeps_jitter_in_order =
        |link: &LinkView| link.settings.keep_order && !link.settings.jitter.is_zero();
    timeline::moments(trial)
        .any(|moment| moment.links.values().any(keeps_jitter_in_order))
        .then(|| {
            "netem cannot keep both the order of packets and their `jitter`: those that follow one another within a few deviations get a longer and steadier delay than was set. Use `keep_order: false`, or `--backend pipe`".into()
        })
}
