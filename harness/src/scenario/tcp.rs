//! The `tcp` key.

use schemars::JsonSchema;
use serde::Deserialize;

use super::hosts::{Hosts, Names};
use super::source::Fault;
use crate::trial::Tcp;

/// The kernel's `TCP_CA_NAME_MAX`, less the zero at its end.
const MAX_NAME: usize = 15;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TcpSpec {
    /// The hosts that it is for (all).
    host: Option<Names>,
    /// The congestion control, such as cubic, bbr or reno (cubic, where the kernel allows).
    cc: Option<String>,
    /// Whether connections ask for ECN (they only accept it).
    ecn: Option<bool>,
}

/// Each host's settings. An entry with `host` overrides one without, wherever they stand.
pub fn resolve(specs: &[TcpSpec], hosts: &Hosts) -> Result<Vec<Tcp>, Fault> {
    let mut common = Tcp::default();
    let mut own = vec![Tcp::default(); hosts.names.len()];

    for (index, spec) in specs.iter().enumerate() {
        let path = format!("tcp[{index}]");
        spec.check(&path)?;

        match &spec.host {
            None => spec.apply(&path, &mut common)?,
            Some(names) => {
                for host in hosts.group(&format!("{path}.host"), names)? {
                    spec.apply(&path, &mut own[host])?;
                }
            }
        }
    }

    let with_common = |own: Tcp| Tcp {
        congestion_control: own
            .congestion_control
            .or_else(|| common.congestion_control.clone()),
        ecn: own.ecn.or(common.ecn),
    };
    Ok(own.into_iter().map(with_common).collect())
}

/// As the kernel spells it.
pub fn algorithm_name(path: &str, written: &str) -> Result<String, Fault> {
    let name = written.trim().to_lowercase();
    let is_name = (1..=MAX_NAME).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        let message =
            format!("`{written}` is not the name of an algorithm, such as cubic, bbr or reno");
        return Fault::at(path, message);
    }
    Ok(name)
}

impl TcpSpec {
    fn check(&self, path: &str) -> Result<(), Fault> {
        match self.cc.is_some() || self.ecn.is_some() {
            true => Ok(()),
            false => Fault::at(path, "give `cc`, `ecn` or both"),
        }
    }

    fn apply(&self, path: &str, tcp: &mut Tcp) -> Result<(), Fault> {
        let repeats_cc = self.cc.is_some() && tcp.congestion_control.is_some();
        let repeats_ecn = self.ecn.is_some() && tcp.ecn.is_some();
        if repeats_cc || repeats_ecn {
            return Fault::at(path, "an earlier entry sets this too; keep one of them");
        }

        if let Some(name) = &self.cc {
            tcp.congestion_control = Some(algorithm_name(&format!("{path}.cc"), name)?);
        }
        tcp.ecn = self.ecn.or(tcp.ecn);
        Ok(())
    }
}
