//! The keys that every kind of link has.

use std::sync::Arc;
use std::time::Duration;

use super::{Way, Wiring};
use crate::data::trace;
use crate::network::{
    Aqm, AqmKind, FULL_MTU, Link, MAX_MTU, NO_MTU, Offset, Patch, Police, Spells, Trace, TraceUse,
};
use crate::scenario::link_spec::{AqmSpec, Direction, PoliceSpec, Settings, SpellsSpec, TraceSpec};
use crate::scenario::source::Fault;
use crate::units::{short, show_span};

/// IPv4's least (RFC 791).
const LEAST_MTU: u32 = 68;
const SHORTEST_SPELL: Duration = Duration::from_millis(1);
const SHORTEST_AQM_INTERVAL: Duration = Duration::from_micros(100);
/// Linux's least.
const LEAST_QUANTUM: u32 = 256;

impl Wiring {
    /// `access` is the direction, if the link is a host's own line: presets have another rate upwards.
    pub(super) fn patch(
        &mut self,
        path: &str,
        given: &Settings,
        way: Way,
        access: Option<Direction>,
    ) -> Result<Patch, Fault> {
        let at = |key: &str| format!("{path}.{key}");
        if given
            .burst
            .is_some_and(|it| it != 0.0 && !(1.0..=1e9).contains(&it))
        {
            let message = "a run of lost packets is at least 1 long; 0 makes losses independent";
            return Fault::at(at("burst"), message);
        }
        if given
            .mtu
            .is_some_and(|mtu| !(LEAST_MTU..=MAX_MTU).contains(&mtu))
        {
            let message = format!("the MTU lies between {LEAST_MTU} and {MAX_MTU} bytes");
            return Fault::at(at("mtu"), message);
        }

        let patch = Patch {
            delay: delay(&at("rtt"), given, way)?,
            jitter: given.jitter.map(|span| span.0),
            jitter_shape: given.jitter_shape,
            keep_order: given.keep_order,
            loss: given.loss.map(|share| share.0),
            burst: given.burst,
            spells: read(&given.spells, |it| spells(&at("spells"), it))?,
            duplicate: given.duplicate.map(|share| share.0),
            corrupt: given.corrupt.map(|share| share.0),
            reorder: given.reorder.map(|share| share.0),
            mtu: given.mtu,
            rate: given.rate.map(|rate| rate.0),
            queue: given.queue.map(|size| Some(size.0)),
            aqm: read(&given.aqm, |it| aqm(&at("aqm"), &it.0))?,
            police: read(&given.police, |it| police(&at("police"), it))?,
            drop: read(&given.drop, |it| self.drop_list(&at("drop"), it))?,
            trace: read(&given.trace, |it| self.trace(&at("trace"), &it.0).map(Some))?,
            is_down: None,
        };
        self.check_against_trace(&at("trace"), &patch)?;

        let is_uplink = access == Some(Direction::Up);
        let preset = given.preset.map(|preset| preset.patch(is_uplink));
        Ok(patch.over(preset.unwrap_or_default()))
    }

    /// Refuses a link on which some key would do nothing, or not what it says.
    pub(super) fn checked(&self, path: &str, link: Link) -> Result<Link, Fault> {
        let has_queue = link.queue.is_some() || link.aqm != Aqm::DROP_TAIL;
        if has_queue && self.layout.mean_rate(&link).is_none() {
            let message =
                "nothing queues on a link without a rate; add `rate`, or remove `queue` and `aqm`";
            return Fault::at(path, message);
        }

        if link.reorder > 0.0 && link.delay.is_zero() && link.trace.is_none() {
            let message =
                "`reorder` lets packets skip the delay, and this link has none; add `delay`";
            return Fault::at(path, message);
        }

        let is_lossy = link.loss > 0.0 && link.loss < 1.0;
        if link.burst >= 1.0 && is_lossy && link.gilbert().is_none() {
            let least = short((link.loss / (1.0 - link.loss) * 100.0).ceil() / 100.0);
            let message = format!(
                "this much loss cannot come in runs so short; `burst` must be at least {least}"
            );
            return Fault::at(format!("{path}.burst"), message);
        }

        // A link that leaves the MTU to others is taken to carry the usual one.
        let longest = if link.mtu == NO_MTU {
            FULL_MTU
        } else {
            link.mtu
        };
        if link
            .police
            .is_some_and(|it| it.burst_bytes < longest.into())
        {
            let message =
                format!("no full-size packet would ever pass; give at least `{longest}B`");
            return Fault::at(format!("{path}.police.burst"), message);
        }
        Ok(link)
    }

    fn check_against_trace(&self, path: &str, patch: &Patch) -> Result<(), Fault> {
        let Some(used) = patch.trace.flatten() else {
            return Ok(());
        };
        let recorded = &self.layout.traces[used.index];
        let traced = recorded.state(0);

        let clashes = [
            (
                "rate",
                patch.rate.is_some() && recorded.mean_rate().is_some(),
            ),
            ("delay", patch.delay.is_some() && traced.delay.is_some()),
            ("loss", patch.loss.is_some() && traced.loss.is_some()),
        ];
        match clashes.into_iter().find(|(_, clashes)| *clashes) {
            Some((key, _)) => Fault::at(
                path,
                format!("the trace gives the {key} too; keep one of them"),
            ),
            None => Ok(()),
        }
    }

    fn trace(&mut self, path: &str, spec: &TraceSpec) -> Result<TraceUse, Fault> {
        let columns = spec.columns.as_deref();
        let loaded: Arc<Trace> = self
            .files
            .load(
                &spec.file,
                &format!("trace {columns:?}"),
                |text, remarks| trace::parse(text, columns, remarks),
            )
            .map_err(|error| Fault::new(path, error))?;

        let offset = spec.offset.map_or(Offset::Fixed(Duration::ZERO), |it| it.0);
        if matches!(offset, Offset::Fixed(offset) if offset >= loaded.period()) {
            let message = format!("the trace is only {} long", show_span(loaded.period()));
            return Fault::at(format!("{path}.offset"), message);
        }

        let traces = &mut self.layout.traces;
        let known = traces.iter().position(|known| Arc::ptr_eq(known, &loaded));
        let index = known.unwrap_or_else(|| {
            traces.push(loaded);
            self.trace_names.push(spec.file.clone());
            traces.len() - 1
        });
        Ok(TraceUse { index, offset })
    }

    /// An empty list ends an earlier one.
    fn drop_list(&mut self, path: &str, numbers: &[u64]) -> Result<Option<usize>, Fault> {
        if numbers.contains(&0) {
            return Fault::at(path, "packets are counted from 1");
        }
        if numbers.is_empty() {
            return Ok(None);
        }

        let mut sorted = numbers.to_vec();
        sorted.sort_unstable();
        self.layout.drop_lists.push(sorted.into());
        Ok(Some(self.layout.drop_lists.len() - 1))
    }
}

/// Reads a key if it is given.
fn read<S, T>(
    given: &Option<S>,
    reading: impl FnOnce(&S) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    given.as_ref().map(reading).transpose()
}

fn delay(rtt_path: &str, given: &Settings, way: Way) -> Result<Option<Duration>, Fault> {
    match (given.delay, given.rtt) {
        (Some(_), Some(_)) => Fault::at(
            rtt_path,
            "give `delay` (one way) or `rtt` (there and back), not both",
        ),
        (None, Some(_)) if way == Way::One => {
            Fault::at(rtt_path, "one direction has no round trip; use `delay`")
        }
        (None, Some(rtt)) => Ok(Some(rtt.0 / 2)),
        (delay, None) => Ok(delay.map(|delay| delay.0)),
    }
}

fn spells(path: &str, spec: &SpellsSpec) -> Result<Option<Spells>, Fault> {
    if spec.bad.0.is_zero() {
        return Ok(None);
    }
    if spec.good.0.min(spec.bad.0) < SHORTEST_SPELL {
        return Fault::at(path, "good and bad spells last at least 1ms");
    }
    if spec.delay.is_none() && spec.loss.is_none() {
        return Fault::at(
            path,
            "say what worsens in a bad spell: `delay`, `loss` or both",
        );
    }

    Ok(Some(Spells {
        good: spec.good.0,
        bad: spec.bad.0,
        delay: spec.delay.map(|span| span.0).unwrap_or_default(),
        loss: spec.loss.map_or(0.0, |share| share.0),
    }))
}

fn aqm(path: &str, spec: &AqmSpec) -> Result<Aqm, Fault> {
    let refuse = |key: &str, message: String| Fault::at(format!("{path}.{key}"), message);
    let is_active = spec.kind != AqmKind::DropTail;
    let misplaced = [
        ("target", spec.target.is_some() && !is_active),
        ("interval", spec.interval.is_some() && !is_active),
        ("ecn", spec.ecn == Some(true) && !is_active),
        (
            "quantum",
            spec.quantum.is_some() && spec.kind != AqmKind::FqCodel,
        ),
        (
            "threshold",
            spec.threshold.is_some() && spec.kind != AqmKind::Dualpi2,
        ),
    ];
    if let Some((key, _)) = misplaced
        .into_iter()
        .find(|(_, is_misplaced)| *is_misplaced)
    {
        return refuse(
            key,
            format!("{} has no `{key}`; remove it", spec.kind.name()),
        );
    }

    let usual = Aqm::usual(spec.kind);
    let aqm = Aqm {
        kind: spec.kind,
        target: spec.target.map_or(usual.target, |span| span.0),
        interval: spec.interval.map_or(usual.interval, |span| span.0),
        ecn: spec.ecn.unwrap_or(usual.ecn),
        quantum: spec.quantum.unwrap_or(usual.quantum),
        threshold: spec.threshold.map_or(usual.threshold, |span| span.0),
    };

    if is_active && aqm.target.is_zero() {
        refuse("target", "a target needs some time, such as `5ms`".into())
    } else if is_active && aqm.interval < SHORTEST_AQM_INTERVAL {
        refuse(
            "interval",
            format!("it is at least {}", show_span(SHORTEST_AQM_INTERVAL)),
        )
    } else if aqm.quantum < LEAST_QUANTUM {
        refuse("quantum", format!("it is at least {LEAST_QUANTUM} bytes"))
    } else if aqm.kind == AqmKind::Dualpi2 && !aqm.ecn {
        refuse(
            "ecn",
            "dualpi2 always marks; use `pie` for a queue that only drops".into(),
        )
    } else {
        Ok(aqm)
    }
}

fn police(path: &str, spec: &PoliceSpec) -> Result<Option<Police>, Fault> {
    match (spec.rate.0, spec.burst) {
        (None, _) => Ok(None),
        (Some(_), None) => Fault::at(path, "give the bucket's size too, as in `burst: 30kB`"),
        (Some(rate), Some(burst)) => Ok(Some(Police {
            rate,
            burst_bytes: burst.0,
        })),
    }
}
