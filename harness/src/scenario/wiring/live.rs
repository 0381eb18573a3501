//! Events that are made while a network runs. They are read and checked as a scenario's own are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::json;

use super::Wiring;
use crate::data::Files;
use crate::network::{Action, Amendment, Change, Paths};
use crate::scenario::lineup;
use crate::scenario::link_spec::EventSpec;
use crate::scenario::source::Fault;
use crate::scenario::{Scenario, Source, describe_event};
use crate::trial::{LiveEvent, Origin};

/// Follows a running network's layout, by making it again from the scenario.
pub struct LiveWiring {
    wiring: Wiring,
    paths: Paths,
    /// How many of these the network has been given. An event that is refused may have added some.
    given: Given,
}

#[derive(Clone, Copy)]
struct Given {
    shared: usize,
    traces: usize,
    drop_lists: usize,
}

impl Given {
    fn of(wiring: &Wiring) -> Self {
        Self {
            shared: wiring.layout.shared.len(),
            traces: wiring.layout.traces.len(),
            drop_lists: wiring.layout.drop_lists.len(),
        }
    }
}

impl LiveWiring {
    pub fn new(origin: &Origin, seed: u64) -> Result<Self> {
        let source = Source::from_value(String::new(), serde_json::from_str(&origin.scenario)?);
        let files = Arc::new(Files::new(origin.folder.clone()));
        let scenario = Scenario::new(source, files.clone())?;

        let Scenario { spec, source, .. } = &scenario;
        let wiring = lineup::hosts_of(spec, &source.value, &files, seed)
            .and_then(|hosts| Wiring::new(spec, &hosts, files, scenario.duration(), seed))
            .map_err(|fault| source.explain(fault))?;
        Ok(Self {
            paths: Paths::new(&wiring.layout),
            given: Given::of(&wiring),
            wiring,
        })
    }

    /// `text` is an entry of `events` without its `at`, with or without its braces.
    pub fn event(&mut self, text: &str, at: Duration) -> Result<LiveEvent> {
        let text = text.trim();
        let is_bare = !text.starts_with('{') && !text.contains('\n');
        let text = match is_bare {
            true => format!("{{ {text} }}"),
            false => text.to_owned(),
        };

        let source = Source::parse("the event".into(), &text)?;
        let label = describe_event(&source.value);
        self.resolve(source, at, label)
            .map_err(
                |Fault { path, message }| match path.trim_start_matches('.') {
                    "" => anyhow!(message),
                    key => anyhow!("{key}: {message}"),
                },
            )
    }

    fn resolve(
        &mut self,
        mut source: Source,
        at: Duration,
        label: String,
    ) -> Result<LiveEvent, Fault> {
        if source.value.get("at").is_some() {
            return Fault::at("at", "this event is made now; remove it");
        }
        if let Some((key, _)) = source
            .value
            .as_object()
            .into_iter()
            .flatten()
            .find(|it| it.1.is_null())
        {
            let message = "this has no value; write an event as in `laglab ctl 'crash: a'`";
            return Fault::at(key, message);
        }
        source.value["at"] = json!("0s");
        let mut spec: EventSpec = source.typed()?;
        spec.at.0 = at;

        let wiring = &mut self.wiring;
        wiring.check_keys("", &spec)?;
        wiring.lives.clear();
        let actions = wiring.actions_of("", &spec, &mut self.paths)?;
        let made = wiring.layout.changes.partition_point(|it| it.at <= at);
        if spec.depends_on_other_keys() {
            wiring.check_effect_after(made, &actions)?;
        }

        let changes = actions.iter().cloned().map(|action| Change { at, action });
        wiring.layout.changes.splice(made..made, changes);
        wiring.plan_reroutes();

        let layout = &wiring.layout;
        let is_to_come = |it: &&Change| it.at >= at && matches!(it.action, Action::Reroute { .. });
        let given = std::mem::replace(&mut self.given, Given::of(wiring));
        Ok(LiveEvent {
            label,
            lives: wiring.lives.clone(),
            amendment: Amendment {
                at,
                actions,
                reroutes: layout.changes.iter().filter(is_to_come).cloned().collect(),
                shared: layout.shared[given.shared..].to_vec(),
                traces: layout.traces[given.traces..].to_vec(),
                drop_lists: layout.drop_lists[given.drop_lists..].to_vec(),
            },
        })
    }
}

impl Wiring {
    /// Checks actions against the links as the first `made` changes have left them.
    fn check_effect_after(&self, made: usize, actions: &[Action]) -> Result<(), Fault> {
        let mut links = BTreeMap::new();
        for change in &self.layout.changes[..made] {
            // It has been made, so it is not the one to refuse.
            let _ = self.check_effect("", &change.action, &mut links);
        }
        actions
            .iter()
            .try_for_each(|action| self.check_effect("", action, &mut links))
    }
}
