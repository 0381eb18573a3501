//! The events that act on processes and on the hosts' kernels, and those that are asked for live.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use laglab_node::Time;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Supervisor;
use crate::backend::live::control::{Ask, Call, Entrance};
use crate::backend::live::node::Cue;
use crate::backend::live::sandbox;
use crate::network::{Action, Change, Host};
use crate::scenario::LiveWiring;
use crate::sys;
use crate::trial::{Contacts, Event, Life, LifeEvent};

/// A signal is sent again until no process has escaped it, a millisecond a round.
const SIGNAL_ROUNDS: usize = 200;
const MAX_LIVE_EVENTS: usize = 100_000;

impl Supervisor<'_> {
    /// Returns when the next is due. The network makes its part of each by itself.
    pub(super) fn change_interfaces(&mut self, now: Time) -> Result<Option<Time>> {
        let Some(zero) = self.zero else {
            return Ok(None);
        };

        let (hosts, layout) = (&self.launcher.hosts, &self.trial.layout);
        while let Some(change) = self
            .interface_changes
            .pop_front_if(|it| zero + it.at <= now)
        {
            match change.action {
                Action::Carrier { interface, is_up } => {
                    hosts.set_carrier(layout, interface, is_up)?
                }
                Action::Readdress { owner, number } => hosts.readdress(layout, owner, number)?,
                _ => {}
            }
        }
        Ok(self
            .interface_changes
            .front()
            .map(|change| zero + change.at))
    }

    /// Returns when the next is due.
    pub(super) fn make_life_events(&mut self, now: Time) -> Result<Option<Time>> {
        let Some(zero) = self.zero else {
            return Ok(None);
        };

        while let Some(event) = self.lives.pop_front_if(|it| zero + it.at <= now) {
            self.make_life_event(event)?;
        }
        self.revive_nodes(now)?;
        Ok(self.lives.front().map(|event| zero + event.at))
    }

    fn make_life_event(&mut self, event: LifeEvent) -> Result<()> {
        let host = event.host;
        match event.what {
            Life::Kill => self.kill(host),
            Life::Crash => {
                self.kill(host)?;
                self.launcher.hosts.forget_connections(host)
            }
            Life::Restart => {
                self.kill(host)?;
                self.programs.restart(host);
                self.reviving.push(event);
                Ok(())
            }
            Life::Pause => self.pause(host),
            Life::Resume => self.resume(host),
        }
    }

    fn revive_nodes(&mut self, now: Time) -> Result<()> {
        let Some((nodes, game)) = self.nodes.as_mut().zip(self.trial.game.as_ref()) else {
            return Ok(());
        };

        let is_free = |event: &mut LifeEvent| !nodes.is_running_on(Some(event.host));
        let free: Vec<_> = self.reviving.extract_if(.., is_free).collect();
        for event in free {
            let contacts = Contacts {
                layout: &self.trial.layout,
                addresses: &self.launcher.hosts.resolver.addresses(),
            };
            if let Some(part) = game.part_after(&event, contacts) {
                nodes.spawn(&self.launcher, event.host, &part, now)?;
            }
        }
        Ok(())
    }

    /// The processes of the user's programs, their daemons too. Nodes end by themselves, so as to keep their records.
    pub(super) fn users_processes(&self) -> Result<Vec<Pid>> {
        let is_ours = |&process: &Pid| {
            self.nodes
                .as_ref()
                .is_some_and(|nodes| nodes.includes(process))
                || self.guest.is_some_and(|guest| guest.pid == process)
                || self.launcher.hosts.is_in_hub(process)
        };

        let mut processes = sandbox::processes()?;
        processes.retain(|process| !is_ours(process));
        Ok(processes)
    }

    fn processes_on(&self, host: Host) -> Result<Vec<Pid>> {
        let mut processes = self.users_processes()?;
        processes.retain(|&process| self.launcher.hosts.host_of(process) == Some(host));
        Ok(processes)
    }

    fn cue_node(&mut self, host: Host, cue: &Cue) {
        if let Some(nodes) = &mut self.nodes {
            nodes.cue(Some(host), cue);
        }
    }

    fn kill(&mut self, host: Host) -> Result<()> {
        self.reviving.retain(|waiting| waiting.host != host);
        self.programs.on_kill(host);
        self.cue_node(host, &Cue::Stop);

        // One may fork meanwhile, and a restart needs its ports free.
        for _ in 0..SIGNAL_ROUNDS {
            let doomed = self.processes_on(host)?;
            if doomed.is_empty() {
                break;
            }

            for process in doomed {
                let _ = kill(process, Signal::SIGKILL);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn pause(&mut self, host: Host) -> Result<()> {
        self.programs.set_paused(host, true);
        self.cue_node(host, &Cue::Pause);

        let mut stopped = Vec::new();
        for _ in 0..SIGNAL_ROUNDS {
            let mut running = self.processes_on(host)?;
            running.retain(|process| !stopped.contains(process));
            if running.is_empty() {
                break;
            }

            for &process in &running {
                let _ = kill(process, Signal::SIGSTOP);
            }
            stopped.extend(running);
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn resume(&mut self, host: Host) -> Result<()> {
        self.programs.set_paused(host, false);
        self.cue_node(host, &Cue::Resume);

        for process in self.processes_on(host)? {
            let _ = kill(process, Signal::SIGCONT);
        }
        Ok(())
    }

    pub(super) fn take_call(&mut self, mut call: Call) {
        let fits = self.check_call(call.request.name.as_deref());
        match &call.request.ask {
            Ask::Event(text) => {
                let made = fits.and_then(|()| self.make_live_event(text));
                call.answer(made);
            }
            Ask::Attach { host } => {
                let entrance = fits.and_then(|()| self.entrance_to(host));
                call.let_in(entrance);
            }
        }
    }

    fn check_call(&self, meant: Option<&str>) -> Result<()> {
        if let Some(meant) = meant {
            let is_this = |name: &String| name.eq_ignore_ascii_case(meant);
            ensure!(
                self.name.as_ref().is_some_and(is_this),
                "this is inside another network than `{meant}`, which cannot be reached from here"
            );
        }
        Ok(())
    }

    /// One that is asked for before time zero is made then.
    fn make_live_event(&mut self, text: &str) -> Result<Duration> {
        let trial = self.trial;
        ensure!(!self.is_over, "the trial is over");
        ensure!(
            self.live_events.len() < MAX_LIVE_EVENTS,
            "a network takes at most {MAX_LIVE_EVENTS} events from `ctl`"
        );

        let wiring = match &mut self.wiring {
            Some(wiring) => wiring,
            none => {
                let origin = trial.origin.as_ref().context("only a game runs here")?;
                none.insert(LiveWiring::new(origin, trial.seed)?)
            }
        };
        let at = self.zero.map_or(Duration::ZERO, |zero| sys::now() - zero);
        let event = wiring.event(text, at)?;

        // The network goes first, so that a host that crashes is silent before its kernel can say goodbye.
        self.engine.amend(event.amendment.clone())?;
        if let Some(nodes) = &mut self.nodes {
            nodes.meter.amend(&event);
        }
        let place = self.lives.partition_point(|it| it.at <= at);
        for &life in event.lives.iter().rev() {
            self.lives.insert(place, life);
        }
        let place = self.interface_changes.partition_point(|it| it.at <= at);
        for action in event
            .amendment
            .actions
            .into_iter()
            .rev()
            .filter(Action::shows_on_hosts)
        {
            self.interface_changes.insert(place, Change { at, action });
        }
        self.live_events.push(Event {
            at,
            label: event.label,
            is_live: true,
        });

        self.change_interfaces(sys::now())?;
        self.make_life_events(sys::now())?;
        Ok(at)
    }

    fn entrance_to(&self, host: &str) -> Result<Entrance> {
        ensure!(!self.is_over, "the network is ending");
        self.launcher.entrance_to(self.trial.host_called(host)?)
    }
}
