//! The entries of `expect` that name a flow or a link, as `a>b:udp/7777.delay_p99_ms` and `wan.dropped` do.

use super::source::Fault;
use super::spec::Spec;
use crate::metrics;
use crate::network::{
    FlowFigures, Layout, LinkFigures, Node, Place, Protocol, Service, Shared, Watchlist,
};
use crate::text::suggest;
use crate::trial::{Target, Watched};

/// Also adds each one's flow or link to the watchlist.
pub fn resolve(
    spec: &Spec,
    layout: &Layout,
    watchlist: &mut Watchlist,
) -> Result<Vec<Watched>, Fault> {
    let mut all = Vec::new();
    for (key, expectation) in &spec.expect {
        let mut entry = Entry {
            path: format!("expect.{key}"),
            layout,
            watchlist,
            may_be_users: !spec.programs.is_empty(),
        };
        let watched = entry.resolve(key)?;

        if !watched.is_empty() && (expectation.kind.is_some() || expectation.over.is_some()) {
            let message = "`kind` and `over` are for programs' metrics, and this is the network's";
            return Fault::at(entry.path, message);
        }
        if watched.is_empty() && !entry.may_be_users && metrics::find(key).is_none() {
            return Fault::at(entry.path, unknown_metric(key, spec.has_modes()));
        }
        if metrics::OF_RADIO.contains(&key.as_str()) && layout.radio.is_none() {
            return Fault::at(entry.path, "the scenario has no `radio`");
        }
        all.extend(watched);
    }
    Ok(all)
}

fn unknown_metric(key: &str, has_game: bool) -> String {
    let is_networks = flow_metrics().chain(link_metrics()).any(|it| it == key);
    if is_networks && !has_game {
        return format!("say whose it is, as in `a>b.{key}`");
    }
    let ours = metrics::ALL.iter().map(|metric| metric.name);
    format!("unknown metric `{key}`; {}", suggest(key, ours))
}

fn flow_metrics() -> impl Iterator<Item = &'static str> {
    FlowFigures::default().named().into_iter().map(|it| it.0)
}

fn link_metrics() -> impl Iterator<Item = &'static str> {
    LinkFigures::default().named().into_iter().map(|it| it.0)
}

/// Names are alike whatever their spaces, their letter case and their apostrophe.
fn squeezed(name: &str) -> String {
    name.to_lowercase()
        .replace(char::is_whitespace, "")
        .replace('’', "'")
}

struct Entry<'a> {
    path: String,
    layout: &'a Layout,
    watchlist: &'a mut Watchlist,
    /// A name that is not the network's could then be a program's metric.
    may_be_users: bool,
}

/// As `a>b`, with what follows any colon.
struct Ends<'a> {
    from: Node,
    to: Node,
    service: Option<&'a str>,
}

impl Entry<'_> {
    /// Nothing, for a key that is not the network's. A bottleneck's bare name stands for both its directions.
    fn resolve(&mut self, key: &str) -> Result<Vec<Watched>, Fault> {
        let Some((subject, metric)) = key.rsplit_once('.') else {
            return Ok(Vec::new());
        };
        let metric = squeezed(metric);
        let targets = self.targets(subject, &metric)?;

        let watched = |target: &Target| Watched {
            key: key.to_owned(),
            column: match targets.len() {
                1 => key.to_owned(),
                _ => format!("{}.{metric}", target.name(self.layout)),
            },
            target: target.clone(),
            metric: metric.clone(),
        };
        Ok(targets.iter().map(watched).collect())
    }

    fn targets(&mut self, subject: &str, metric: &str) -> Result<Vec<Target>, Fault> {
        let is_flows = flow_metrics().any(|it| it == metric);
        let is_links = link_metrics().any(|it| it == metric);
        let ends = self.ends(subject, is_flows || is_links)?;
        let links = self.links_called(subject, ends.as_ref());

        match ends {
            Some(Ends {
                from,
                to,
                service: Some(service),
            }) => {
                if !is_flows {
                    return self.lacks("a flow", metric, flow_metrics());
                }
                let service = self.service(from, to, service)?;
                self.watchlist.services.push(service);
                Ok(vec![Target::Flow(service)])
            }
            // Between two hosts, what a flow and a link both have is the flow's.
            Some(Ends { from, to, .. })
                if is_flows && (!is_links || from.max(to) < self.layout.hosts) =>
            {
                self.watchlist.pairs.push((from, to));
                Ok(vec![Target::Pair { from, to }])
            }
            _ if is_links && !links.is_empty() => {
                self.watchlist.links.extend(links.iter().cloned());
                Ok(links.into_iter().map(Target::Link).collect())
            }
            None if self.may_be_users => Ok(Vec::new()),
            _ if is_links => self.no_such_link(subject),
            _ if self.may_be_users => Ok(Vec::new()),
            Some(_) => self.lacks("a pair", metric, flow_metrics()),
            None if !links.is_empty() => self.lacks("a link", metric, link_metrics()),
            None => Ok(Vec::new()),
        }
    }

    fn lacks<T>(
        &self,
        what: &str,
        metric: &str,
        known: impl Iterator<Item = &'static str>,
    ) -> Result<T, Fault> {
        let advice = suggest(metric, known);
        Fault::at(&self.path, format!("{what} has no `{metric}`; {advice}"))
    }

    fn no_such_link<T>(&self, name: &str) -> Result<T, Fault> {
        let shared = self.layout.shared.iter();
        let name_of = |shared: &Shared| match &shared.place {
            Place::Bottleneck { name, .. } => name.clone(),
            place => place.describe(self.layout),
        };
        let mut known: Vec<_> = shared.map(name_of).collect();
        known.dedup();
        let advice = match known.is_empty() {
            true => "name one by its ends, as in `a>b`".into(),
            false => suggest(name, known.iter().map(String::as_str)),
        };
        Fault::at(&self.path, format!("there is no link `{name}`; {advice}"))
    }

    /// `is_meant` says that the metric is one of the network's, so that an unknown host is a mistake.
    fn ends<'s>(&self, subject: &'s str, is_meant: bool) -> Result<Option<Ends<'s>>, Fault> {
        let Some((from, rest)) = subject.split_once('>') else {
            return Ok(None);
        };
        let names = &self.layout.names;
        let find = |name: &str| names.iter().position(|it| squeezed(it) == squeezed(name));
        let (to, service) = match rest.rsplit_once(':') {
            Some((to, service)) if find(rest).is_none() => (to, Some(service)),
            _ => (rest, None),
        };

        match (find(from), find(to)) {
            (Some(from), Some(to)) if from == to && from < self.layout.hosts && is_meant => {
                Fault::at(&self.path, "both ends are the same host; name another")
            }
            (Some(from), Some(to)) => Ok(Some(Ends { from, to, service })),
            (known, _) if is_meant => {
                let name = if known.is_none() { from } else { to }.trim();
                let advice = suggest(name, names.iter().map(String::as_str));
                Fault::at(&self.path, format!("unknown host `{name}`; {advice}"))
            }
            _ => Ok(None),
        }
    }

    fn service(&self, from: Node, to: Node, written: &str) -> Result<Service, Fault> {
        let written = squeezed(written);
        let (protocol, port) = match written.split_once('/') {
            Some((protocol, port)) => (protocol, port.parse().ok().filter(|&port| port > 0)),
            None => (written.as_str(), Some(0)),
        };

        match Protocol::named(protocol).zip(port) {
            Some((protocol, port)) if protocol.has_ports() == (port > 0) => Ok(Service {
                from,
                to,
                protocol,
                port,
            }),
            _ => Fault::at(
                &self.path,
                "name a flow as in `a>b:udp/7777`, `a>b:tcp/443` or `a>b:icmp`, or all of a pair's as `a>b`",
            ),
        }
    }

    fn links_called(&self, name: &str, ends: Option<&Ends>) -> Vec<Place> {
        let layout = self.layout;
        let name = squeezed(name);
        let is_called = |place: &&Place| {
            matches!(place, Place::Bottleneck { name: own, .. } if squeezed(own) == name)
                || squeezed(&place.describe(layout)) == name
        };
        let shared = layout.shared.iter().map(|shared| &shared.place);
        let mut places: Vec<_> = shared.filter(is_called).cloned().collect();
        if layout.radio.is_some() {
            places.extend(
                (0..layout.hosts)
                    .map(Place::Radio)
                    .filter(|it| is_called(&it)),
            );
        }

        if let Some(&Ends { from, to, .. }) = ends
            && layout.has_own_link(from, to)
        {
            places.push(Place::Wire { from, to });
        }
        places
    }
}
