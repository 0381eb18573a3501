//! The `netem` back end: the same graph, from the kernel's own queue disciplines and forwarding.

mod limits;
mod plan;
mod stages;
mod statistics;
mod switching;
mod tc;
mod timeline;

use std::collections::BTreeMap;
use std::io::Write as _;
use std::process::Child;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use laglab_node::Time;

pub use self::limits::{caveats, refusal};
use self::plan::{Plan, Route};
use self::switching::{PARTITIONED, UNLINKED};
use super::Job;
use super::live::netlink::{self, Netlink, VethEnd};
use super::live::{Carried, Engine, Hosts, LatenessMeter, Router};
use crate::network::{Amendment, FULL_MTU, Layout, Node, Observed};
use crate::sys;

/// Past the interfaces of the hosts and routers.
const FIRST_LINK_INTERFACE: u32 = 10_000;

type Routers = BTreeMap<Node, Router>;

struct Netem {
    layout: Layout,
    plan: Arc<Plan>,
    /// They last as long as this does.
    _routers: Arc<Routers>,
    changer: Option<Changer>,
    zero: Option<Time>,
}

/// The thread that makes the events.
struct Changer {
    zero: mpsc::Sender<Time>,
    thread: JoinHandle<Result<LatenessMeter>>,
}

pub fn build(job: &Job) -> Result<(Hosts, Box<dyn Engine>)> {
    let layout = &job.trial.layout;
    tc::batch("qdisc add dev lo root netem\n")?;
    let plan = Arc::new(Plan::new(&job.trial));

    // netem would lose or delay a batch whole.
    let hosts = Hosts::create(&job.trial, |_| 1)?;
    let routers = layout
        .routers()
        .map(|node| Ok((node, Router::create(node, layout)?)));
    let routers: Arc<Routers> = Arc::new(routers.collect::<Result<_>>()?);
    create_veths(&plan).context("cannot create the links' interfaces")?;
    tc::batch(&plan.steps[0].commands)?;
    set_routes(&routers, &plan.steps[0].routes)?;

    // It runs from the start, so that no event waits for a process to load.
    let has_changes = plan.steps.len() > 1;
    let standing = has_changes
        .then(|| tc::spawn(&["-batch", "-"]))
        .transpose()?;
    let (zero, told) = mpsc::channel();
    let thread = std::thread::spawn({
        let (plan, routers) = (plan.clone(), routers.clone());
        move || match standing {
            Some(tc) => make_changes(tc, &plan, &routers, &told),
            None => Ok(LatenessMeter::default()),
        }
    });

    let netem = Netem {
        layout: layout.clone(),
        plan,
        _routers: routers,
        changer: Some(Changer { zero, thread }),
        zero: None,
    };
    Ok((hosts, Box::new(netem)))
}

fn create_veths(plan: &Plan) -> Result<()> {
    let of_links = plan.rows.values().flat_map(|row| {
        (0..row.stages().len()).map(|stage| [row.entrance(stage), row.exit(stage)])
    });
    let counting = [PARTITIONED, UNLINKED].map(|name| [name.into(), format!("{name}-x")]);

    let in_hub = Netlink::open()?;
    let indices = (FIRST_LINK_INTERFACE..).step_by(2);
    for ([entrance, exit], index) in of_links.chain(counting).zip(indices) {
        let entrance = VethEnd::in_hub(index, entrance, FULL_MTU);
        let exit = VethEnd::in_hub(index + 1, exit, FULL_MTU);
        in_hub.ask(vec![netlink::veth(exit, entrance), netlink::up(index)])?;
    }
    Ok(())
}

fn set_routes(routers: &Routers, routes: &[Route]) -> Result<()> {
    routes
        .iter()
        .try_for_each(|it| routers[&it.router].route(it.to, it.through))
}

/// Returns how late each change was asked for.
fn make_changes(
    mut tc: Child,
    plan: &Plan,
    routers: &Routers,
    told: &mpsc::Receiver<Time>,
) -> Result<LatenessMeter> {
    let mut input = tc.stdin.take().expect("it was piped");
    let mut lateness = LatenessMeter::default();

    if let Ok(zero) = told.recv() {
        for step in &plan.steps[1..] {
            let due = zero + step.at;
            if told.recv_timeout(due - sys::now()) == Err(RecvTimeoutError::Disconnected) {
                break;
            }

            lateness.add(due, sys::now(), 1);
            if input.write_all(step.commands.as_bytes()).is_err() {
                break;
            }
            set_routes(routers, &step.routes)?;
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
        self.zero = Some(zero);
        if let Some(changer) = &self.changer {
            let _ = changer.zero.send(zero);
        }
    }

    /// The kernel's counters run on until they are read.
    fn end_at(&mut self, _end: Time) {}

    fn amend(&mut self, _amendment: Amendment) -> Result<()> {
        bail!("the netem back end plans all events beforehand; use `--backend pipe`")
    }

    fn longest_transit(&self) -> Duration {
        self.plan.longest_transit
    }

    fn finish(&mut self) -> Result<Carried> {
        let changer = self.changer.take().context("netem has stopped already")?;
        drop(changer.zero);
        let lateness = changer
            .thread
            .join()
            .map_err(|_| anyhow!("changing netem crashed"))??;

        let length = self.zero.map_or(Duration::ZERO, |zero| sys::now() - zero);
        let (ledger, links) = statistics::read(&self.layout, &self.plan.rows, length)?;
        Ok(Carried {
            ledger,
            observed: Observed {
                links,
                ..Observed::default()
            },
            refused: BTreeMap::new(),
            lateness: lateness.finish(),
            mean_transit: self.plan.mean_transit,
            notes: Vec::new(),
        })
    }
}
