//! The TUN device. The kernel hands it TCP in batches of up to 64 KiB, and takes it the same way.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use tun_rs::{DeviceBuilder, GROTable, SyncDevice, VIRTIO_NET_HDR_LEN};

pub const DEVICE: &str = "laglab0";
/// In one of the kernel's batches.
pub const MOST_SEGMENTS: usize = 128;
const LONGEST_BATCH: usize = 2 * VIRTIO_NET_HDR_LEN + u16::MAX as usize;
/// Batches that may wait for the pump.
pub const QUEUE: u32 = 4096;

pub struct Device {
    tun: SyncDevice,
    batch: Vec<u8>,
    segments: Vec<Vec<u8>>,
    lengths: Vec<usize>,

    /// The first `waiting` of them hold packets for the kernel.
    arrivals: Vec<Vec<u8>>,
    waiting: usize,
    merging: GROTable,
}

impl Device {
    /// Makes the device in this thread's network namespace, or takes up the one that is there. It is left down if new.
    pub fn open(name: &str, mtu: u32) -> Result<Self> {
        let builder = DeviceBuilder::new()
            .name(name)
            .mtu(mtu.try_into()?)
            .inherit_enable_state();
        let tun = builder.offload(true).build_sync().with_context(|| {
            format!("cannot make the interface {name}; /dev/net/tun must be there and open to you (`sudo modprobe tun`, or in Docker `--device /dev/net/tun`)")
        })?;
        tun.set_nonblocking(true)?;

        Ok(Self {
            tun,
            batch: vec![0; LONGEST_BATCH],
            segments: vec![vec![0; mtu as usize]; MOST_SEGMENTS],
            lengths: vec![0; MOST_SEGMENTS],
            arrivals: Vec::new(),
            waiting: 0,
            merging: GROTable::default(),
        })
    }

    pub fn index(&self) -> io::Result<u32> {
        self.tun.if_index()
    }

    /// Keeps the device, and the routes through it, while no process has it open.
    pub fn persist(self) -> io::Result<()> {
        self.tun.persist()
    }

    /// The packets of the next batch, if one is waiting.
    pub fn read(&mut self) -> io::Result<impl Iterator<Item = &[u8]>> {
        let count =
            match self
                .tun
                .recv_multiple(&mut self.batch, &mut self.segments, &mut self.lengths, 0)
            {
                Ok(count) => count,
                // The system's errors are the device's. The rest say that a program has sent something malformed.
                Err(error)
                    if error.raw_os_error().is_some()
                        && error.kind() != io::ErrorKind::WouldBlock =>
                {
                    return Err(error);
                }
                Err(_) => 0,
            };
        let segments = self.segments.iter().zip(&self.lengths).take(count);
        Ok(segments.map(|(segment, &length)| &segment[..length]))
    }

    /// Lets `fill` append a packet for the kernel, which is kept if it gives something.
    pub fn queue<T>(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Option<T>) -> Option<T> {
        if self.waiting == self.arrivals.len() {
            // Packets are merged into whichever buffer has room.
            self.arrivals.push(Vec::with_capacity(LONGEST_BATCH));
        }
        let buffer = &mut self.arrivals[self.waiting];
        buffer.clear();
        buffer.resize(VIRTIO_NET_HDR_LEN, 0);

        let filled = fill(buffer)?;
        self.waiting += 1;
        Some(filled)
    }

    /// Says whether the kernel took all that was queued. It refuses what is malformed, and all while the device is down.
    pub fn flush(&mut self) -> bool {
        let packets = &mut self.arrivals[..std::mem::take(&mut self.waiting)];
        self.tun
            .send_multiple(&mut self.merging, packets, VIRTIO_NET_HDR_LEN)
            .is_ok()
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.tun.as_fd()
    }
}
