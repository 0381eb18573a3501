//! One link as a row of veth pairs in the hub, each with a queue discipline on its first end.
//!
//! A link that never has a rate is one netem. Any other has three stages, in the order of `pipe`: loss, a queue in
//! front of a shaper, and delay. One netem could not keep a queue apart from its delay line, and would fix each
//! packet's departure as it came.

use std::time::Duration;

use super::tc::Script;
use crate::network::{AqmKind, JitterShape, Limit, Link, LinkView};

/// netem's limit counts the packets being delayed, so it is set far above what any delay holds.
const NO_LIMIT: u64 = 1_000_000;
const NO_BYTE_LIMIT: u64 = 1 << 30;
/// Any rate makes netem keep packets in order, and take them off their socket's account so that TCP can fill a queue.
/// This one adds no time.
const BOUNDLESS_RATE: f64 = 1e12;
const UNSHAPED_RATE: f64 = 1e11;
/// The shaper makes up for a timer that is this late. Without that it would fall short of its rate.
const SHAPER_BURST: Duration = Duration::from_millis(1);

/// The handle of the queue discipline that holds what waits.
pub const QUEUE_HANDLE: &str = "2:";
pub const ROOT_HANDLE: &str = "1:";

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Loss,
    Queue,
    Delay,
    LossAndDelay,
}

/// A link's place in the hub.
pub struct Row {
    pub number: usize,
    /// The link as it first is with a rate, if it ever has one.
    pub first_queue: Option<LinkView>,
}

impl Row {
    pub fn stages(&self) -> &'static [Stage] {
        match self.first_queue {
            Some(_) => &[Stage::Loss, Stage::Queue, Stage::Delay],
            None => &[Stage::LossAndDelay],
        }
    }

    /// The end of a stage's veth that packets are sent into.
    pub fn entrance(&self, stage: usize) -> String {
        format!("in{}-{stage}", self.number)
    }

    /// The end that they come out of.
    pub fn exit(&self, stage: usize) -> String {
        format!("out{}-{stage}", self.number)
    }

    pub fn last_exit(&self) -> String {
        self.exit(self.stages().len() - 1)
    }

    /// Every option is written, because a change keeps those left out.
    pub fn write(&self, link: &LinkView, script: &mut Script) {
        let settings = &link.settings;
        for (place, stage) in self.stages().iter().enumerate() {
            let device = self.entrance(place);
            let root = format!("qdisc replace dev {device} root handle {ROOT_HANDLE}");
            let netem = format!("netem limit {NO_LIMIT}");

            match stage {
                Stage::LossAndDelay => {
                    script.set(
                        root,
                        format!("{netem} {} {}", loss(settings), delay(settings)),
                    );
                }
                Stage::Loss => {
                    script.set(
                        root,
                        format!("{netem} {} rate {BOUNDLESS_RATE:.0}bit", loss(settings)),
                    );
                }
                Stage::Queue => self.write_queue(&device, root, link, script),
                // A shaper lets a packet go as its turn begins, so the outer netem adds the time that sending takes.
                Stage::Delay => {
                    let rate = settings.rate.unwrap_or(BOUNDLESS_RATE);
                    script.set(root, format!("{netem} rate {rate:.0}bit -14"));
                    let inner = format!("qdisc replace dev {device} parent 1:1 handle 2:");
                    script.set(inner, format!("{netem} {}", delay(settings)));
                }
            }
        }
    }

    fn write_queue(&self, device: &str, root: String, link: &LinkView, script: &mut Script) {
        // The size table has it count IP bytes, without Ethernet's 14.
        script.set(
            root,
            "stab overhead -14 linklayer ethernet htb default 1".into(),
        );

        let rate = link.settings.rate.unwrap_or(UNSHAPED_RATE);
        let burst = (rate * SHAPER_BURST.as_secs_f64() / 8.0).ceil();
        script.set(
            format!("class replace dev {device} parent 1: classid 1:1"),
            format!("htb rate {rate:.0}bit burst {burst:.0} cburst {burst:.0} quantum 60000"),
        );

        // While there is no rate the queue keeps its kind, and has no limit.
        let kind = match link.settings.rate {
            Some(_) => link,
            None => self.first_queue.as_ref().unwrap_or(link),
        };
        script.set(
            format!("qdisc replace dev {device} parent 1:1 handle {QUEUE_HANDLE}"),
            queue(kind, link.limit),
        );
    }
}

pub fn is_in_bytes(link: &LinkView) -> bool {
    matches!(link.limit, Limit::Bytes(_) | Limit::AboutBytes(_))
}

pub fn has_delay_table(link: &Link) -> bool {
    link.jitter_shape == JitterShape::Normal && !link.jitter.is_zero()
}

fn micros(span: Duration) -> String {
    format!("{}us", span.as_nanos().div_ceil(1000))
}

fn percent(share: f64) -> String {
    format!("{:.7}%", share * 100.0)
}

fn loss(link: &Link) -> String {
    let model = match link.gilbert() {
        _ if link.is_down => "random 100%".into(),
        Some(gilbert) => format!(
            "gemodel {} {}",
            percent(gilbert.enter),
            percent(gilbert.leave)
        ),
        None => format!("random {}", percent(link.loss)),
    };
    format!("loss {model} duplicate {}", percent(link.duplicate))
}

fn delay(link: &Link) -> String {
    // Without a table, netem's jitter is half the width of a uniform distribution.
    let jitter = if has_delay_table(link) {
        format!("{} distribution normal", micros(link.jitter))
    } else {
        micros(link.jitter.mul_f64(3_f64.sqrt()))
    };
    let ordering = if link.keep_order { BOUNDLESS_RATE } else { 0.0 };

    format!(
        "delay {} {jitter} corrupt {} reorder {} rate {ordering:.0}bit",
        micros(link.delay),
        percent(link.corrupt),
        percent(link.reorder)
    )
}

fn queue(kind: &LinkView, limit: Limit) -> String {
    let limit = match limit {
        Limit::Packets(packets) => packets.min(NO_LIMIT),
        Limit::Bytes(bytes) | Limit::AboutBytes(bytes) => bytes.min(NO_BYTE_LIMIT),
        Limit::None if is_in_bytes(kind) => NO_BYTE_LIMIT,
        Limit::None => NO_LIMIT,
    };

    let aqm = kind.settings.aqm;
    let ecn = if aqm.ecn { "ecn" } else { "noecn" };
    let common = format!("limit {limit} target {} {ecn}", micros(aqm.target));
    let interval = micros(aqm.interval);
    match aqm.kind {
        AqmKind::DropTail if is_in_bytes(kind) => format!("bfifo limit {limit}"),
        AqmKind::DropTail => format!("pfifo limit {limit}"),
        AqmKind::Codel => format!("codel {common} interval {interval}"),
        AqmKind::FqCodel => format!(
            "fq_codel {common} interval {interval} quantum {} memory_limit {NO_BYTE_LIMIT}",
            aqm.quantum
        ),
        AqmKind::Pie => format!("pie {common} tupdate {interval}"),
        AqmKind::Dualpi2 => unreachable!("it is refused"),
    }
}
