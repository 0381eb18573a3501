//! The `netem` back end. The hub redirects each packet to its receiver's veth, where an htb class for each sender holds
//! that pair's netem.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use laglab_node::Time;
use serde_json::Value;

use super::Job;
use super::live::{Carried, Engine, Hosts, LatenessMeter, Offloads, hub_interface_name};
use crate::address::{self, Mac};

use crate::network::{
    Aqm, Capacity, Cause, FULL_MTU, Host, JitterShape, Ledger, Link, Patch, Usage,
};
use crate::sys;
use crate::trial::Trial;

const MAX_HOSTS: usize = 64;
/// netem's limit counts the packets being delayed, so it is set far above what any delay holds.
const DELAY_LINE: u32 = 1_000_000;
/// Any rate makes netem keep packets in order; this one adds no time.
const ORDER_KEEPING_RATE: f64 = 1e12;

type Links = BTreeMap<(Host, Host), Option<Link>>;

pub fn refusal(trial: &Trial) -> Option<&'static str> {
    let layout = &trial.layout;
    let any = |test: fn(Patch) -> bool| layout.settings().any(test);
    let refusals = [
        (layout.hosts > MAX_HOSTS, "more than 64 hosts"),
        (!layout.shared.is_empty(), "`access` or `bottlenecks`"),
        (layout.radio.is_some(), "`radio`"),
        (!layout.traces.is_empty(), "`trace`"),
        (any(|it| it.spells.flatten().is_some()), "`spells`"),
        (any(|it| it.aqm == Some(Aqm::Codel)), "`aqm: codel`"),
        (
            any(|it| it.jitter_shape == Some(JitterShape::LongTail)),
            "`jitter_shape: long-tail`",
        ),
        (
            any(|it| it.jitter > Some(Duration::from_secs(1))),
            "a `jitter` over 1s",
        ),
        (any(|it| it.mtu.is_some_and(|mtu| mtu < FULL_MTU)), "`mtu`"),
        (
            any(|it| matches!(it.queue, Some(Some(Capacity::Bytes(_) | Capacity::Time(_))))),
            "a `queue` in bytes or time",
        ),
    ];
    let reshaped = timeline(trial).iter().any(|(_, links)| links.is_none());
    refusals
        .into_iter()
        .chain([(reshaped, "an event that changes `jitter_shape`")])
        .find(|refusal| refusal.0)
        .map(|refusal| refusal.1)
}

/// The links at the start, then those that change at each event. `None` where a change would need netem to forget its
/// table of delays, which it never does.
fn timeline(trial: &Trial) -> Vec<(Duration, Option<Links>)> {
    if trial.layout.hosts > MAX_HOSTS {
        return Vec::new();
    }
    let mut network = crate::network::Network::<()>::new(
        trial.layout.clone(),
        trial.seed,
        Time::ZERO,
        trial.step(),
    );
    let mut held: Links = trial
        .layout
        .pairs()
        .map(|(from, to)| ((from, to), network.own_link(from, to)))
        .collect();
    let mut timeline = vec![(Duration::ZERO, Some(held.clone()))];
    network.start(Time::ZERO);
    let mut times: Vec<_> = trial.layout.changes.iter().map(|(at, _)| *at).collect();
    times.dedup();
    let mut tabled: BTreeMap<_, _> = held
        .iter()
        .map(|(&pair, link)| (pair, link.is_some_and(|link| has_table(&link))))
        .collect();
    for at in times {
        network.advance(Time::ZERO + at);
        let now = trial
            .layout
            .pairs()
            .map(|(from, to)| ((from, to), network.own_link(from, to)));
        let changed: Links = now
            .filter(|(pair, link)| held.insert(*pair, *link) != Some(*link))
            .collect();
        let possible = changed
            .iter()
            .filter_map(|(pair, link)| Some((pair, (*link)?)))
            .all(|(pair, link)| {
                let had_table =
                    tabled.insert(*pair, tabled[pair] || has_table(&link)) == Some(true);
                !had_table || has_table(&link) || link.jitter.is_zero()
            });
        timeline.push((at, possible.then_some(changed)));
    }
    timeline
}

fn has_table(link: &Link) -> bool {
    link.jitter_shape == JitterShape::Normal && !link.jitter.is_zero()
}

/// The handles of a sender's two netems, and its class.
fn handles(from: Host) -> (usize, usize, usize) {
    (0x100 + from, 0x200 + from, 1 + from)
}

/// One netem cannot keep a queue apart from its delay line, so a link with a rate has a second one inside the first.
/// Every option is written, because `change` keeps those left out.
fn write_link(
    script: &mut String,
    verb: &str,
    (from, to): (Host, Host),
    link: Option<Link>,
    has_queue: bool,
) {
    let (link, device) = (
        link.unwrap_or(Link {
            loss: 1.0,
            ..Link::default()
        }),
        hub_interface_name(to),
    );
    let (outer, inner, class) = handles(from);
    let us = |span: Duration| format!("{:.0}us", span.as_secs_f64() * 1e6);
    let percent = |share: f64| format!("{:.7}%", share * 100.0);
    let jitter = match has_table(&link) {
        true => format!("{} distribution normal", us(link.jitter)),
        false => us(link.jitter.mul_f64(3_f64.sqrt())),
    };
    let loss = match link.gilbert() {
        Some((enter, leave)) => format!("gemodel {} {}", percent(enter), percent(leave)),
        None => format!("random {}", percent(link.loss)),
    };
    let (duplicate, corrupt, reorder) = (
        percent(link.duplicate),
        percent(link.corrupt),
        percent(link.reorder),
    );
    let (delay, ordering) = (
        us(link.delay),
        if link.keep_order {
            ORDER_KEEPING_RATE
        } else {
            0.0
        },
    );
    let _ = writeln!(
        script,
        "qdisc {verb} dev {device} parent 1:{class:x} handle {outer:x}: netem limit {DELAY_LINE} delay {delay} {jitter} \
         loss {loss} duplicate {duplicate} corrupt {corrupt} reorder {reorder} rate {ordering:.0}bit"
    );
    if has_queue {
        // netem counts the packet that it is sending, and 14 bytes of Ethernet header.
        let limit = match link.rate.map(|rate| link.capacity(rate)) {
            Some(Capacity::Packets(packets)) => packets.min(DELAY_LINE.into()) + 1,
            _ => DELAY_LINE.into(),
        };
        let rate = link.rate.unwrap_or(ORDER_KEEPING_RATE);
        let _ = writeln!(
            script,
            "qdisc {verb} dev {device} parent {outer:x}:1 handle {inner:x}: netem limit {limit} rate {rate:.0}bit -14"
        );
    }
}

/// Hosts send to the gateway's MAC address, and accept only their own.
fn readdress(mac: Mac) -> String {
    let bytes = mac.map(|byte| format!("{byte:02x}"));
    format!("action skbmod set dmac {} pipe", bytes.join(":"))
}

fn write_switching(script: &mut String, hosts: usize) {
    for host in 0..hosts {
        let device = hub_interface_name(host);
        let _ = writeln!(script, "qdisc add dev {device} root handle 1: htb");
        let _ = writeln!(script, "qdisc add dev {device} ingress");

        // IGMP and MLD reports stay off the links, as they do on `pipe`.
        for report in [
            "ip prio 1 u32 match ip protocol 2 0xff",
            "ipv6 prio 2 u32 match ip6 dst ff02::16",
        ] {
            let _ = writeln!(
                script,
                "filter add dev {device} ingress protocol {report} action drop"
            );
        }

        for peer in (0..hosts).filter(|&peer| peer != host) {
            write_unicast(script, &device, peer);
            write_groups(script, &device, peer);
        }
    }
}

/// Sends what `device`'s host has for `peer` its way, and gives what comes from `peer` its class.
fn write_unicast(script: &mut String, device: &str, peer: Host) {
    const V4: &str = "protocol ip prio 1 u32 match ip";
    const V6: &str = "protocol ipv6 prio 2 u32 match ip6";

    let class = handles(peer).2;
    let _ = writeln!(
        script,
        "class add dev {device} parent 1: classid 1:{class:x} htb rate 100gbit burst 1m cburst 1m quantum 60000"
    );

    let readdress = readdress(address::mac(peer));
    let towards = hub_interface_name(peer);
    for (filter, address) in [
        (V4, address::v4(peer).to_string()),
        (V6, address::v6(peer).to_string()),
        (V6, address::link_local(peer).to_string()),
    ] {
        let _ = writeln!(
            script,
            "filter add dev {device} parent 1: {filter} src {address} flowid 1:{class:x}"
        );
        let _ = writeln!(
            script,
            "filter add dev {device} ingress {filter} dst {address} {readdress} action mirred egress redirect dev {towards}"
        );
    }
}

/// Copies the broadcasts and multicasts of `device`'s host to `peer`.
fn write_groups(script: &mut String, device: &str, peer: Host) {
    let to_everyone = readdress(address::BROADCAST_MAC);
    let groups = [
        format!(
            "protocol ip prio 3 u32 match ip dst {} {to_everyone}",
            address::BROADCAST
        ),
        format!("protocol ip prio 3 u32 match ip dst 224.0.0.0/3 {to_everyone}"),
        "protocol ipv6 prio 4 u32 match ip6 dst ff00::/8".into(),
    ];

    let towards = hub_interface_name(peer);
    for group in groups {
        let _ = writeln!(
            script,
            "filter add dev {device} ingress {group} action mirred egress mirror dev {towards} continue"
        );
    }
}

fn spawn_tc(options: &[&str]) -> Result<Child> {
    let path = format!(
        "{}:/usr/sbin:/sbin",
        std::env::var("PATH").unwrap_or_default()
    );
    let mut tc = Command::new("tc");
    tc.env("PATH", path)
        .args(options)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    tc.spawn()
        .context("the netem back end needs `tc`; install iproute2, or use `--backend pipe`")
}

fn tc(options: &[&str], script: &str) -> Result<String> {
    let mut child = spawn_tc(options)?;
    // If it stops reading, its own words say why.
    let _ = child
        .stdin
        .take()
        .map(|mut input| input.write_all(script.as_bytes()));
    let output = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    if said.contains("Specified qdisc kind is unknown") {
        bail!(
            "this kernel has no netem (sch_netem, with sch_htb, sch_ingress, cls_u32, act_mirred and act_skbmod); use `--backend pipe`"
        );
    }
    ensure!(
        output.status.success(),
        "the kernel's netem refused: {}",
        said.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

struct Netem {
    names: Vec<String>,
    longest_transit: Duration,
    mean_delay: Duration,
    changer: Option<Changer>,
}

/// The thread that makes the events.
struct Changer {
    zero: mpsc::Sender<Time>,
    thread: JoinHandle<Result<LatenessMeter>>,
}

pub fn build(job: &Job) -> Result<(Hosts, Box<dyn Engine>)> {
    let trial = &job.trial;
    tc(&["-batch", "-"], "qdisc add dev lo root netem\n")?;
    let hosts = Hosts::create(trial, Offloads::Off)?;
    let timeline: Vec<_> = timeline(trial)
        .into_iter()
        .filter_map(|(at, links)| Some((at, links?)))
        .collect();
    let all = || {
        timeline
            .iter()
            .flat_map(|(_, links)| links)
            .filter_map(|(&pair, link)| Some((pair, (*link)?)))
    };
    let queued: std::collections::BTreeSet<_> = all()
        .filter(|(_, link)| link.rate.is_some())
        .map(|(pair, _)| pair)
        .collect();
    let script_for = |verb, links: &Links| {
        let mut script = String::new();
        links.iter().for_each(|(&pair, &link)| {
            write_link(&mut script, verb, pair, link, queued.contains(&pair))
        });
        script
    };
    let mut script = String::new();
    write_switching(&mut script, trial.hosts.len());
    tc(
        &["-batch", "-"],
        &(script + &script_for("add", &timeline[0].1)),
    )?;
    let changes: Vec<_> = timeline[1..]
        .iter()
        .map(|(at, links)| (*at, script_for("change", links)))
        .collect();
    let transit = |link: Link| {
        let queue = link.rate.map(|rate| (link.capacity(rate), rate));
        let seconds = if let Some((Capacity::Packets(packets), rate)) = queue {
            (packets + 1) as f64 * 12e3 / rate
        } else {
            0.0
        };
        link.delay + link.jitter * 5 + Duration::from_secs_f64(seconds.min(5.0))
    };
    // It runs from the start, so that no event waits for a process to load.
    let standing = (!changes.is_empty())
        .then(|| spawn_tc(&["-batch", "-"]))
        .transpose()?;
    let (zero, told) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        standing.map_or(Ok(LatenessMeter::default()), |tc| {
            make_changes(tc, &changes, &told)
        })
    });
    let mean_delay =
        all().map(|(_, link)| link.delay).sum::<Duration>() / all().count().max(1) as u32;
    let longest_transit = all()
        .map(|(_, link)| transit(link))
        .max()
        .unwrap_or_default();
    Ok((
        hosts,
        Box::new(Netem {
            names: trial.hosts.clone(),
            longest_transit,
            mean_delay,
            changer: Some(Changer { zero, thread }),
        }),
    ))
}

/// Returns how late each change was asked for.
fn make_changes(
    mut tc: Child,
    changes: &[(Duration, String)],
    told: &mpsc::Receiver<Time>,
) -> Result<LatenessMeter> {
    let (mut input, mut lateness) = (
        tc.stdin.take().expect("it was piped"),
        LatenessMeter::default(),
    );
    if let Ok(zero) = told.recv() {
        for (at, script) in changes {
            if told.recv_timeout((zero + *at) - sys::now()) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
            lateness.add(zero + *at, sys::now(), 1);
            if input.write_all(script.as_bytes()).is_err() {
                break;
            }
        }
    }
    drop(input);
    // The supervisor reaps every child, so tc's verdict is read from what it says.
    let said = std::io::read_to_string(tc.stderr.take().expect("it was piped"))?;
    ensure!(
        !said.contains("Command failed"),
        "the kernel's netem refused a change: {}",
        said.trim()
    );
    Ok(lateness)
}

impl Engine for Netem {
    fn start(&mut self, zero: Time) {
        if let Some(changer) = &self.changer {
            let _ = changer.zero.send(zero);
        }
    }

    fn longest_transit(&self) -> Duration {
        self.longest_transit
    }

    fn finish(&mut self) -> Result<Carried> {
        let changer = self.changer.take().context("netem has stopped already")?;
        drop(changer.zero);
        let lateness = changer
            .thread
            .join()
            .map_err(|_| anyhow!("changing netem crashed"))??;
        let qdiscs: Vec<Value> = serde_json::from_str(&tc(&["-s", "-j", "qdisc", "show"], "")?)
            .context("cannot read tc's statistics")?;
        let by_handle: BTreeMap<_, _> = qdiscs
            .iter()
            .filter_map(|qdisc| Some(((qdisc["dev"].as_str()?, qdisc["handle"].as_str()?), qdisc)))
            .collect();
        let (mut ledger, mut links) = (Ledger::default(), Vec::new());
        for (from, to) in
            (0..self.names.len()).flat_map(|from| (0..self.names.len()).map(move |to| (from, to)))
        {
            let (device, handle) = (hub_interface_name(to), format!("{:x}:", handles(from).0));
            let Some(qdisc) = by_handle.get(&(device.as_str(), handle.as_str())) else {
                continue;
            };
            let [packets, bytes, drops, held] =
                ["packets", "bytes", "drops", "qlen"].map(|key| qdisc[key].as_u64().unwrap_or(0));
            ledger.turn_away(Cause::Netem, drops);
            (ledger.offered, ledger.delivered, ledger.in_flight) = (
                ledger.offered + packets + held,
                ledger.delivered + packets,
                ledger.in_flight + held,
            );
            let dropped = (drops > 0)
                .then_some((Cause::Netem, drops))
                .into_iter()
                .collect();
            let usage = Usage {
                packets,
                bytes: bytes.saturating_sub(packets * 14),
                dropped,
                ..Usage::default()
            };
            links.extend(
                (packets + drops > 0)
                    .then(|| (format!("{} > {}", self.names[from], self.names[to]), usage)),
            );
        }
        Ok(Carried {
            ledger,
            links,
            refused: BTreeMap::new(),
            lateness: lateness.finish(),
            mean_transit: self.mean_delay,
            notes: Vec::new(),
        })
    }
}
