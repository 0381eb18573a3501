//! Measures a network from inside its hosts, knowing nothing of what emulates it. The tests and the benchmark use it.
//!
//! Delay runs from just before the sender's system call to the receiving kernel's timestamp, on the wall clock.

mod prague;
mod send;

use std::io::{IoSliceMut, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use clap::Parser;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use serde_json::{Value, json};

const RECEIVE_BUFFER: usize = 64 << 20;
const SENDER_STARTS_WITHIN: Duration = Duration::from_secs(2);

/// Each prints one line of JSON.
#[derive(Parser)]
enum Gauge {
    /// Send numbered, stamped UDP datagrams
    Send(send::Send),
    /// Receive them, until all have come or none has for a while
    Receive {
        address: SocketAddr,
        #[arg(long)]
        count: u32,
        /// The delay in ms that errors are measured from
        #[arg(long, default_value_t = 0.0)]
        expect: f64,
        /// Seconds of silence that end it
        #[arg(long, default_value_t = 0.7)]
        idle: f64,
        /// Join this IPv4 multicast group
        #[arg(long)]
        group: Option<Ipv4Addr>,
    },
    /// Send over TCP for some seconds
    Pour { to: String, seconds: f64 },
    /// Take one TCP connection's bytes
    Drain { address: SocketAddr },
    /// Send UDP marked ECT(1) for some seconds, as fast as a scalable congestion control allows
    Prague { to: String, seconds: f64 },
    /// Acknowledge those packets, and say which were marked
    Acknowledge { address: SocketAddr },
}

fn wall_nanos() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_nanos() as i64)
}

fn main() -> Result<()> {
    let figures = match Gauge::parse() {
        Gauge::Send(send) => send.run()?,
        Gauge::Receive {
            address,
            count,
            expect,
            idle,
            group,
        } => summarise(&receive(address, count, idle, group)?, count, expect),
        Gauge::Pour { to, seconds } => pour(&to, seconds)?,
        Gauge::Drain { address } => drain(address)?,
        Gauge::Prague { to, seconds } => prague::send(&to, seconds)?,
        Gauge::Acknowledge { address } => prague::acknowledge(address)?,
    };
    println!("{figures}");
    Ok(())
}

struct Arrival {
    number: u32,
    at: i64,
    delay_ms: f64,
    ip_bytes: usize,
}

fn receive(
    address: SocketAddr,
    count: u32,
    idle: f64,
    group: Option<Ipv4Addr>,
) -> Result<Vec<Arrival>> {
    let socket = UdpSocket::bind(address)?;
    if let Some(group) = group {
        socket.join_multicast_v4(&group, &Ipv4Addr::UNSPECIFIED)?;
    }
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    setsockopt(&socket, sockopt::RcvBufForce, &RECEIVE_BUFFER)
        .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &RECEIVE_BUFFER))?;
    socket.set_nonblocking(true)?;

    let headers = if address.is_ipv4() { 28 } else { 48 };
    let mut buffer = vec![0; 1 << 16];
    let mut control = nix::cmsg_space!(TimeSpec);
    let mut arrivals = Vec::with_capacity(count as usize);
    let mut heard = 0;
    let mut heard_at = Instant::now() + SENDER_STARTS_WITHIN;

    while heard_at.elapsed().as_secs_f64() < idle {
        let mut parts = [IoSliceMut::new(&mut buffer)];
        let Ok(message) = recvmsg::<()>(
            socket.as_raw_fd(),
            &mut parts,
            Some(&mut control),
            MsgFlags::empty(),
        ) else {
            if heard < arrivals.len() {
                heard = arrivals.len();
                heard_at = Instant::now();
            }
            // The kernel has stamped them, so they can be fetched in heaps; waking for each would load the machine.
            std::thread::sleep(Duration::from_micros(if count < 5000 { 3700 } else { 700 }));
            continue;
        };
        let Some(ControlMessageOwned::ScmTimestampns(stamp)) = message.cmsgs()?.next() else {
            continue;
        };

        let ip_bytes = message.bytes + headers;
        let at = Duration::from(stamp).as_nanos() as i64;
        let sent_at = i64::from_le_bytes(buffer[4..12].try_into()?);
        arrivals.push(Arrival {
            number: u32::from_le_bytes(buffer[..4].try_into()?),
            at,
            delay_ms: at.wrapping_sub(sent_at) as f64 / 1e6,
            ip_bytes,
        });
    }
    Ok(arrivals)
}

fn summarise(arrivals: &[Arrival], count: u32, expected_ms: f64) -> Value {
    let mut seen = vec![false; count as usize];
    let mut duplicates = 0;
    for arrival in arrivals {
        match seen.get_mut(arrival.number as usize) {
            Some(seen) if !*seen => *seen = true,
            _ => duplicates += 1,
        }
    }

    let lost = seen.iter().filter(|&&seen| !seen).count();
    let bursts = seen.chunk_by(|a, b| a == b).filter(|run| !run[0]).count();
    let overtaken = |pair: &&[Arrival]| pair[1].number < pair[0].number;
    let mut figures = json!({
        "received": arrivals.len(),
        "lost": lost,
        "lost_pct": 100.0 * lost as f64 / f64::from(count),
        "duplicates": duplicates,
        "burst": lost as f64 / bursts.max(1) as f64,
        "reordered": arrivals.windows(2).filter(overtaken).count(),
    });
    let (Some(first), Some(last)) = (arrivals.first(), arrivals.last()) else {
        return figures;
    };

    let delay = |it: &Arrival| it.delay_ms;
    let error = |it: &Arrival| (it.delay_ms - expected_ms).abs() * 1e3;
    let quantile = |of: &dyn Fn(&Arrival) -> f64, share: f64| {
        let mut values: Vec<_> = arrivals.iter().map(of).collect();
        let place = ((arrivals.len() - 1) as f64 * share).round() as usize;
        let (_, value, _) = values.select_nth_unstable_by(place, f64::total_cmp);
        *value
    };

    let mean = arrivals.iter().map(delay).sum::<f64>() / arrivals.len() as f64;
    let squares = arrivals.iter().map(|it| (it.delay_ms - mean).powi(2));
    let variance = squares.sum::<f64>() / arrivals.len() as f64;
    let bits: usize = arrivals[1..].iter().map(|it| it.ip_bytes * 8).sum();

    for (name, value) in [
        ("delay_min_ms", quantile(&delay, 0.0)),
        ("delay_p50_ms", quantile(&delay, 0.5)),
        ("delay_max_ms", quantile(&delay, 1.0)),
        ("delay_mean_ms", mean),
        ("delay_sd_ms", variance.sqrt()),
        (
            "delay_iqr_ms",
            quantile(&delay, 0.75) - quantile(&delay, 0.25),
        ),
        ("first_error_us", error(first)),
        (
            "hundredth_error_us",
            arrivals.get(99).map_or(f64::NAN, error),
        ),
        ("error_p50_us", quantile(&error, 0.5)),
        ("error_p99_us", quantile(&error, 0.99)),
        ("mbit", bits as f64 * 1e3 / (last.at - first.at) as f64),
    ] {
        figures[name] = value.into();
    }
    figures
}

/// The stream repeats this many distinct bytes, so that the receiver can tell a misplaced segment.
const PATTERN: usize = 251;

fn pour(to: &str, seconds: f64) -> Result<Value> {
    let mut stream = TcpStream::connect(to)?;
    let start = Instant::now();
    let block: Vec<_> = (0..PATTERN * 1024)
        .map(|place| (place % PATTERN) as u8)
        .collect();

    while start.elapsed().as_secs_f64() < seconds {
        stream.write_all(&block)?;
    }
    stream.shutdown(std::net::Shutdown::Write)?;
    stream.read_to_end(&mut Vec::new())?;

    let table = std::fs::read_to_string("/proc/net/snmp")?;
    let rows: Vec<Vec<_>> = table
        .lines()
        .filter(|line| line.starts_with("Tcp:"))
        .map(|line| line.split(' ').collect())
        .collect();
    let counter = |name| {
        rows[1][rows[0].iter().position(|&known| known == name)?]
            .parse::<f64>()
            .ok()
    };
    let [first, again] = ["OutSegs", "RetransSegs"].map(|name| counter(name).unwrap_or(f64::NAN));
    Ok(json!({ "segments": first, "retransmitted_pct": 100.0 * again / (first + again) }))
}

fn drain(address: SocketAddr) -> Result<Value> {
    let (mut stream, _) = TcpListener::bind(address)?.accept()?;
    let mut buffer = vec![0; 1 << 20];
    let mut total = 0;
    let mut garbled = 0;
    let start = Instant::now();
    while let length @ 1.. = stream.read(&mut buffer)? {
        garbled += [0, length - 1]
            .iter()
            .filter(|&&place| usize::from(buffer[place]) != (total + place) % PATTERN)
            .count();
        total += length;
    }
    Ok(
        json!({ "tcp_mbit": total as f64 * 8e-6 / start.elapsed().as_secs_f64(), "garbled": garbled }),
    )
}
