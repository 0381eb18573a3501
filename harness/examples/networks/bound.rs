//! What the paths of the offline search deliver, when messages take them through the same network with no protocol.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use laglab::network::{
    Datagram, Header, Host, Network, Owner, Payload, Size, Timetable, UDP, UDP_OVER_IPV4,
};
use laglab::traffic::{Load, Pacing, Stream};
use laglab::trial::Trial;
use laglab_node::Time;

use crate::search::{Model, Rules, Trees};

/// How often the search looks at a network that changes by itself. It also looks at every event.
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
struct Message {
    source: Host,
    sent: Time,
    trees: Rc<Trees>,
}

/// Cross traffic carries none.
#[derive(Clone)]
struct Carried(Option<Message>);
impl Payload for Carried {}

enum Task<'a> {
    Look,
    Tick(Host),
    PassOn(Host, Message),
    CrossTraffic(&'a Stream, Pacing, u64),
}

struct Replay<'a> {
    trial: &'a Trial,
    rules: &'a Rules,
    network: Network<Carried>,
    tasks: Timetable<Task<'a>>,
    surveyed: Network<()>,
    model: Option<Model>,
    trees: Rc<Trees>,
    sent: usize,
    timely: usize,
}

/// The share of the messages that are lost or late, in percent.
pub fn late_pct(trial: &Trial, rules: &Rules) -> f64 {
    let mut replay = Replay {
        trial,
        rules,
        network: trial.network(Time::ZERO),
        tasks: tasks(trial, rules),
        surveyed: trial.still_network(),
        model: None,
        trees: Rc::new(rules.plain_trees()),
        sent: 0,
        timely: 0,
    };
    replay.network.start(Time::ZERO);

    let end = Time::ZERO + trial.duration + rules.deadline;
    while let Some(now) = Time::earliest([replay.network.next_time(), replay.tasks.next_time()])
        .filter(|&it| it < end)
    {
        replay.network.advance(now);
        if let Some((_, packet)) = replay.network.take_arrival(now) {
            let receiver = packet.receiver();
            packet
                .datagram
                .payload
                .0
                .into_iter()
                .for_each(|it| replay.receive(now, receiver, it));
        } else if let Some((_, task)) = replay.tasks.take(now) {
            replay.perform(now, task);
        }
    }
    100.0 * (1.0 - replay.timely as f64 / replay.sent as f64)
}

fn tasks<'a>(trial: &'a Trial, rules: &Rules) -> Timetable<Task<'a>> {
    let mut looks = BTreeSet::from_iter(trial.layout.changes.iter().map(|it| it.at));
    looks.extend(
        (0..)
            .map(|it| LOOK_EVERY * it)
            .take_while(|&at| at < trial.duration),
    );

    let mut tasks = Timetable::default();
    for at in looks {
        tasks.add(Time::ZERO + at, Task::Look);
    }
    for (place, &player) in (0..).zip(&rules.players) {
        tasks.add(
            Time::ZERO + rules.tick * place / rules.players.len() as u32,
            Task::Tick(player),
        );
    }
    for stream in &trial.traffic {
        if let Load::Udp(pacing) = stream.load {
            tasks.add(
                Time::ZERO + stream.at + pacing.due(0),
                Task::CrossTraffic(stream, pacing, 0),
            );
        }
    }
    tasks
}

impl<'a> Replay<'a> {
    fn perform(&mut self, now: Time, task: Task<'a>) {
        let at = now - Time::ZERO;
        match task {
            Task::Look => self.look(now),
            Task::Tick(source) if at < self.trial.duration => {
                self.tasks.add(now + self.rules.tick, Task::Tick(source));
                if at >= self.trial.measure_from {
                    self.sent += self.rules.players.len() - 1;
                }
                let trees = self.trees.clone();
                self.pass_on(
                    now,
                    source,
                    &Message {
                        source,
                        sent: now,
                        trees,
                    },
                );
            }
            Task::Tick(_) => {}
            Task::PassOn(host, message) => self.pass_on(now, host, &message),
            Task::CrossTraffic(stream, pacing, number) => {
                self.send(
                    now,
                    (stream.from, stream.to),
                    pacing.size as u32 + UDP_OVER_IPV4,
                    None,
                );
                let next = stream.at + pacing.due(number + 1);
                if stream.until.is_none_or(|until| next < until) {
                    self.tasks.add(
                        Time::ZERO + next,
                        Task::CrossTraffic(stream, pacing, number + 1),
                    );
                }
            }
        }
    }

    fn look(&mut self, now: Time) {
        self.surveyed.advance(now);
        let model = Model::of(self.trial, self.rules, &mut self.surveyed, now - Time::ZERO);
        if self.model.as_ref() != Some(&model) {
            self.model
                .insert(model)
                .improve(self.rules, Rc::make_mut(&mut self.trees));
        }
    }

    fn receive(&mut self, now: Time, host: Host, message: Message) {
        if Some(host) == self.rules.server {
            return self
                .tasks
                .add(now + self.rules.processing, Task::PassOn(host, message));
        }

        let counts = message.sent - Time::ZERO >= self.trial.measure_from;
        self.timely += usize::from(counts && now - message.sent < self.rules.deadline);
        self.pass_on(now, host, &message);
    }

    fn pass_on(&mut self, now: Time, host: Host, message: &Message) {
        for (child, parent) in message.trees[message.source].iter().enumerate() {
            if *parent == Some(host) {
                self.send(now, (host, child), self.rules.bytes, Some(message.clone()));
            }
        }
    }

    fn send(&mut self, now: Time, (from, to): (Host, Host), bytes: u32, message: Option<Message>) {
        let mut header = Header::default();
        header.flow.source = self.network.addresses().v4(Owner::Interface(from)).into();
        header.flow.destination = self.network.addresses().v4(Owner::Interface(to)).into();
        header.flow.protocol = UDP;
        header.flow.destination_port = message.is_some().into();

        let datagram = Datagram {
            header,
            size: Size::single(bytes),
            payload: Carried(message),
        };
        self.network.send(now, from, datagram);
    }
}
