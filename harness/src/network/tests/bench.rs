//! A network from a scenario's keys, and packets to send through it.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use laglab_node::Time;

use crate::data::Files;
use crate::network::*;
use crate::scenario::{LiveWiring, Scenario, Source};
use crate::trial::Origin;
use crate::units::millis;

pub const MS: Duration = Duration::from_millis(1);
const LONG_AFTER: Duration = Duration::from_secs(1_000_000);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    /// Each segment of a batch has the next.
    pub number: usize,
    /// What it says of the packet with its number, and who says it.
    pub answer: Option<(Answer, Option<Ipv4Addr>)>,
}

impl Payload for Probe {
    fn segment(batch: &Datagram<Self>, index: u32) -> Datagram<Self> {
        Datagram {
            header: batch.header,
            size: Size::single(batch.size.longest),
            payload: Self {
                number: batch.payload.number + index as usize,
                answer: None,
            },
        }
    }

    fn answer(
        packet: &Packet<Self>,
        answer: Answer,
        speaker: Option<Ipv4Addr>,
    ) -> Option<Datagram<Self>> {
        Some(Datagram {
            header: Header::default(),
            size: Size::single(56),
            payload: Self {
                answer: Some((answer, speaker)),
                ..packet.datagram.payload
            },
        })
    }
}

/// What to send.
#[derive(Clone, Copy)]
pub struct Stream {
    pub from: Host,
    pub to: Node,
    pub bytes: u32,
    pub batch: u32,
    pub protocol: u8,
    pub port: u16,
    pub to_port: u16,
    pub ttl: u8,
    pub ecn: Ecn,
}

/// From the first host to the second.
pub fn stream(bytes: u32) -> Stream {
    Stream {
        from: 0,
        to: 1,
        bytes,
        batch: 1,
        protocol: UDP,
        port: 0,
        to_port: 0,
        ttl: DEFAULT_TTL,
        ecn: Ecn::NotCapable,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    pub from: Node,
    pub to: Host,
    pub probe: Probe,
    pub header: Header,
    pub size: Size,
    pub at_ms: f64,
    pub delay_ms: f64,
}

pub struct Bench {
    pub network: Network<Probe>,
    pub now: Time,
    pub arrivals: Vec<Arrival>,
    sent: usize,
    origin: Origin,
    seed: u64,
    live: Option<LiveWiring>,
    _files: tempfile::TempDir,
}

pub struct Run {
    /// In order of arrival.
    pub arrivals: Vec<Arrival>,
    pub ledger: Ledger,
    pub observed: Observed,
}

impl Bench {
    pub fn new(keys: &str) -> Self {
        Self::with_files(keys, &[], 7)
    }

    /// Between the hosts a, b and c.
    pub fn of_link(settings: &str) -> Self {
        Self::new(&format!("hosts: [a, b, c]\ndefault_link: {{ {settings} }}"))
    }

    pub fn with_files(keys: &str, files: &[(&str, &str)], seed: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content).unwrap();
        }

        let source = Source::parse("bench".into(), &format!("{keys}\nduration: 1h")).unwrap();
        let scenario = Scenario::new(source, Arc::new(Files::new(folder.path().into()))).unwrap();
        let trial = scenario.trial(None, seed).unwrap();
        let mut network = trial.network(Time::ZERO);
        network.start(Time::ZERO);
        network.advance(Time::ZERO);

        Self {
            network,
            now: Time::ZERO,
            arrivals: Vec::new(),
            sent: 0,
            origin: trial.origin.unwrap(),
            seed,
            live: None,
            _files: folder,
        }
    }

    /// Makes an event now, as `ctl` would.
    pub fn make(&mut self, event: &str) {
        let live = self
            .live
            .get_or_insert_with(|| LiveWiring::new(&self.origin, self.seed).unwrap());
        let event = live.event(event, self.now - Time::ZERO).unwrap();
        self.network.amend(self.now, event.amendment);
    }

    /// To the receiver's own address.
    pub fn send(&mut self, stream: Stream) {
        self.network.advance(self.now);
        let address = match stream.to {
            NOBODY => Ipv4Addr::new(192, 0, 2, 1),
            node if self.network.layout().is_router(node) => {
                self.network.addresses().v4(Owner::Router(node))
            }
            host => self.network.addresses().v4(Owner::Interface(host)),
        };
        self.send_to(address.into(), stream);
    }

    /// `stream.from` is an interface.
    pub fn send_to(&mut self, address: IpAddr, stream: Stream) {
        self.network.advance(self.now);
        let addresses = self.network.addresses();
        let sender = Owner::Interface(stream.from);
        let mut header = Header {
            ttl: stream.ttl,
            ecn: stream.ecn,
            ..Header::default()
        };
        header.flow.source = match address {
            IpAddr::V4(_) => addresses.v4(sender).into(),
            IpAddr::V6(_) => addresses.v6(sender).into(),
        };
        header.flow.destination = address;
        header.flow.protocol = stream.protocol;
        header.flow.source_port = stream.port;
        header.flow.destination_port = stream.to_port;

        let datagram = Datagram {
            header,
            size: Size {
                packets: stream.batch,
                bytes: stream.bytes * stream.batch,
                longest: stream.bytes,
            },
            payload: Probe {
                number: self.sent,
                answer: None,
            },
        };
        self.sent += stream.batch as usize;
        self.network.send(self.now, stream.from, datagram);
    }

    pub fn wait(&mut self, span: Duration) {
        self.now += span;

        // Each is taken when it is due, as the simulator would.
        while let Some(next) = self.network.next_time().filter(|&next| next <= self.now) {
            self.network.advance(next);
            self.take_arrivals(next);
        }
        self.network.advance(self.now);
        self.take_arrivals(self.now);
    }

    fn take_arrivals(&mut self, now: Time) {
        while let Some((at, packet)) = self.network.take_arrival(now) {
            self.arrivals.push(Arrival {
                from: packet.sender(),
                to: packet.receiver(),
                probe: packet.datagram.payload,
                header: packet.datagram.header,
                size: packet.datagram.size,
                at_ms: millis(at - Time::ZERO),
                delay_ms: millis(at - packet.entered),
            });
        }
    }

    /// Sends `count` packets evenly, taking the streams in turn.
    pub fn pour(mut self, count: usize, gap: Duration, streams: &[Stream]) -> Run {
        for &stream in streams.iter().cycle().take(count) {
            self.send(stream);
            self.wait(gap);
        }
        self.finish()
    }

    pub fn finish(mut self) -> Run {
        self.network.end_at(self.now);
        self.wait(LONG_AFTER);
        assert_eq!(self.network.memory, 0);

        let run = self.stop();
        assert_eq!(run.ledger.in_flight, 0);
        run
    }

    /// Without waiting for what is in flight.
    pub fn stop(self) -> Run {
        let (ledger, observed) = self.network.close();
        assert!(ledger.balances(), "{ledger:?}");
        Run {
            arrivals: self.arrivals,
            ledger,
            observed,
        }
    }
}

impl Run {
    pub fn delays(&self) -> Vec<f64> {
        self.arrivals.iter().map(|it| it.delay_ms).collect()
    }

    pub fn numbers(&self) -> Vec<usize> {
        self.arrivals.iter().map(|it| it.probe.number).collect()
    }

    pub fn dropped(&self) -> f64 {
        self.ledger.all_dropped() as f64
    }

    pub fn last_at_s(&self) -> f64 {
        self.arrivals.last().unwrap().at_ms / 1e3
    }

    #[track_caller]
    pub fn link(&self, name: &str) -> &LinkFigures {
        let mut links = self.observed.links.iter();
        &links.find(|link| link.name == name).unwrap().figures
    }

    #[track_caller]
    pub fn flow(&self, name: &str) -> &FlowFigures {
        let mut services = self.observed.services.iter();
        &services.find(|it| it.name == name).unwrap().figures
    }
}

#[track_caller]
pub fn near(got: f64, expected: f64, within: f64) {
    assert!(
        (got - expected).abs() <= within,
        "{got} is not within {within} of {expected}"
    );
}
