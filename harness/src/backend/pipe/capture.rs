//! Writes what each host sent and received to a pcap file, on a thread of its own so that the disk delays no packet.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use laglab_node::Time;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};

use super::frame::complete_checksum;
use crate::backend::live::host_folder;
use crate::network::{Host, Timetable};
use crate::sys::VNET_HEADER;

/// The most that one trial captures.
const MAX_BYTES: usize = 2 << 30;
/// What a host sent is read a little later, so frames wait this long to be put in order of time.
const SORTED_NANOS: u64 = 100_000_000;

pub struct Capture {
    frames: SyncSender<(Host, Time, Vec<u8>)>,
    writer: JoinHandle<Result<bool>>,
}

impl Capture {
    pub fn create(folder: &Path, hosts: &[String]) -> Result<Self> {
        let header = PcapHeader {
            ts_resolution: PcapTsResolution::NanoSecond,
            snaplen: 1 << 18,
            ..PcapHeader::default()
        };
        let open = |slug: &String| -> Result<_> {
            let file = File::create(host_folder(folder, slug)?.join("capture.pcap"))
                .context("cannot create a capture")?;
            Ok(PcapWriter::with_header(BufWriter::new(file), header)?)
        };
        let mut files: Vec<_> = crate::address::slugs(hosts)
            .iter()
            .map(open)
            .collect::<Result<_>>()?;
        let (frames, captured) = sync_channel::<(Host, Time, Vec<u8>)>(1 << 15);
        let writer = std::thread::spawn(move || {
            let mut bytes = 0;
            let mut waiting = Timetable::default();
            for captured in captured.into_iter().map(Some).chain([None]) {
                let sorted_until = captured
                    .as_ref()
                    .map_or(u64::MAX, |(_, time, _)| time.as_nanos() - SORTED_NANOS);
                if let Some((host, time, frame)) = captured {
                    bytes += frame.len();
                    if bytes <= MAX_BYTES {
                        waiting.add(time, (host, frame));
                    }
                }
                while let Some((time, (host, mut frame))) =
                    waiting.take(Time::from_nanos(sorted_until))
                {
                    complete_checksum(&mut frame);
                    let frame = &frame[VNET_HEADER..];
                    files[host].write_packet(&PcapPacket::new(
                        time - Time::ZERO,
                        frame.len() as u32,
                        frame,
                    )?)?;
                }
            }
            files
                .into_iter()
                .try_for_each(|file| file.into_inner().flush())?;
            Ok(bytes > MAX_BYTES)
        });
        Ok(Self { frames, writer })
    }

    /// `time` is on the wall clock.
    pub fn add(&self, host: Host, time: Time, frame: Vec<u8>) {
        // If the writer has failed, `finish` says why.
        let _ = self.frames.send((host, time, frame));
    }

    /// A note, if the captures were cut short.
    pub fn finish(self) -> Result<Option<String>> {
        drop(self.frames);
        let cut = self
            .writer
            .join()
            .map_err(|_| anyhow!("the capture crashed"))?
            .context("cannot write a capture")?;
        Ok(cut.then(|| format!("the captures stop at the limit of {} GiB", MAX_BYTES >> 30)))
    }
}
