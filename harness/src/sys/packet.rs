//! Packet sockets, as packet(7) describes them. Every frame has a virtio-net header before it, which carries checksum
//! and segmentation offloads across unchanged.

use std::io;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use laglab_node::Time;
use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::socket::{
    AddressFamily, ControlMessage, MsgFlags, SockFlag, SockType, sendmsg, socket,
};

pub const VNET_HEADER: usize = 10;
/// More than the kernel puts before a frame in its slot.
const SLOT_HEADER: u32 = 128;
/// A block is a power of two long, and what its slots leave over is wasted.
const LEAST_SLOTS_A_BLOCK: u32 = 11;

fn open() -> io::Result<OwnedFd> {
    // With no protocol it hears nothing until it is bound.
    let socket = socket(
        AddressFamily::Packet,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?;
    set(&socket, libc::SOL_PACKET, libc::PACKET_VNET_HDR, &1_i32)?;
    set(&socket, libc::SOL_PACKET, libc::PACKET_QDISC_BYPASS, &1_i32)?;
    Ok(socket)
}

fn set<T>(socket: &OwnedFd, level: i32, option: i32, value: &T) -> io::Result<()> {
    // SAFETY: the kernel reads no more than the length given.
    Errno::result(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            level,
            option,
            (&raw const *value).cast(),
            size_of::<T>() as u32,
        )
    })?;
    Ok(())
}

/// Attaches a classic BPF program that passes frames of these lengths whole, and no others.
fn hear_only(socket: &OwnedFd, lengths: RangeInclusive<u32>) -> io::Result<()> {
    let step = |code: u32, jt, jf, k| libc::sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_LEN, 0, 0, 0),
        step(
            libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K,
            0,
            2,
            *lengths.start(),
        ),
        step(
            libc::BPF_JMP | libc::BPF_JGT | libc::BPF_K,
            1,
            0,
            *lengths.end(),
        ),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, u32::MAX),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, 0),
    ];

    set(
        socket,
        libc::SOL_SOCKET,
        libc::SO_ATTACH_FILTER,
        &libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        },
    )
}

fn link_address(interface: u32, protocol: u16) -> libc::sockaddr_ll {
    libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: interface as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    }
}

/// Frames that arrive on any interface of the namespace, in memory shared with the kernel.
pub struct Ring {
    socket: OwnedFd,
    memory: NonNull<u8>,
    shape: libc::tpacket_req,
    next: u32,
}

// SAFETY: the mapping belongs to this value alone.
unsafe impl Send for Ring {}

/// An 802.1Q tag, as it stands in a frame: its own EtherType, and then the priority and the VLAN.
pub type VlanTag = [u8; 4];

pub struct Arrival<'a> {
    /// On the wall clock.
    pub stamped: Time,
    pub interface: u32,
    /// The kernel takes it out of the frame.
    pub vlan_tag: Option<VlanTag>,
    /// The virtio-net header and the frame, unless the frame was too long for its slot.
    pub bytes: Option<&'a [u8]>,
}

impl Ring {
    /// A ring of at least `slots` that hears frames of these lengths, and holds those up to `longest` whole.
    pub fn open(lengths: RangeInclusive<u32>, longest: u32, slots: u32) -> io::Result<Self> {
        let socket = open()?;
        hear_only(&socket, lengths)?;
        set(
            &socket,
            libc::SOL_PACKET,
            libc::PACKET_VERSION,
            &(libc::tpacket_versions::TPACKET_V2 as i32),
        )?;

        let tp_frame_size = (longest + SLOT_HEADER).next_multiple_of(64);
        let tp_block_size = (tp_frame_size * LEAST_SLOTS_A_BLOCK)
            .next_power_of_two()
            .max(1 << 16);
        let tp_block_nr = slots.div_ceil(tp_block_size / tp_frame_size);
        let shape = libc::tpacket_req {
            tp_block_size,
            tp_block_nr,
            tp_frame_size,
            tp_frame_nr: tp_block_size / tp_frame_size * tp_block_nr,
        };
        set(&socket, libc::SOL_PACKET, libc::PACKET_RX_RING, &shape)?;

        let length = NonZeroUsize::new(tp_block_size as usize * tp_block_nr as usize)
            .ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: a new mapping overlaps nothing.
        let memory = unsafe {
            mmap(
                None,
                length,
                ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
                MapFlags::MAP_SHARED,
                &socket,
                0,
            )
        }?;
        let ring = Self {
            socket,
            memory: memory.cast(),
            shape,
            next: 0,
        };

        let address = link_address(0, libc::ETH_P_ALL as u16);
        // SAFETY: the address is as long as is said.
        Errno::result(unsafe {
            libc::bind(
                ring.socket.as_raw_fd(),
                (&raw const address).cast(),
                size_of_val(&address) as u32,
            )
        })?;
        Ok(ring)
    }

    fn slot(&self) -> (NonNull<u8>, &AtomicU32) {
        let per_block = self.shape.tp_block_size / self.shape.tp_frame_size;
        let offset = (self.next / per_block) as usize * self.shape.tp_block_size as usize
            + (self.next % per_block * self.shape.tp_frame_size) as usize;
        // SAFETY: `next` is below the number of slots, and each begins with its aligned status word.
        unsafe {
            (
                self.memory.add(offset),
                AtomicU32::from_ptr(self.memory.add(offset).cast().as_ptr()),
            )
        }
    }

    /// The oldest frame. It stays until [`Self::release`].
    pub fn peek(&self) -> Option<Arrival<'_>> {
        let (slot, status) = self.slot();
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return None;
        }
        // SAFETY: the kernel has filled the slot, keeps the frame within it, and leaves it alone until it is released.
        unsafe {
            let header = slot.cast::<libc::tpacket2_hdr>().read();
            let address = slot
                .add(size_of::<libc::tpacket2_hdr>().next_multiple_of(libc::TPACKET_ALIGNMENT))
                .cast::<libc::sockaddr_ll>()
                .read();
            let start = slot.add(usize::from(header.tp_mac) - VNET_HEADER);
            Some(Arrival {
                stamped: Time::from_nanos(
                    u64::from(header.tp_sec) * 1_000_000_000 + u64::from(header.tp_nsec),
                ),
                interface: address.sll_ifindex as u32,
                vlan_tag: (header.tp_status & libc::TP_STATUS_VLAN_VALID != 0).then(|| {
                    (u32::from(header.tp_vlan_tpid) << 16 | u32::from(header.tp_vlan_tci))
                        .to_be_bytes()
                }),
                bytes: (header.tp_snaplen == header.tp_len).then(|| {
                    std::slice::from_raw_parts(start.as_ptr(), VNET_HEADER + header.tp_len as usize)
                }),
            })
        }
    }

    /// Gives the oldest frame's slot back to the kernel.
    pub fn release(&mut self) {
        self.slot()
            .1
            .store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next = (self.next + 1) % self.shape.tp_frame_nr;
    }

    /// Frames that found no room since the last call.
    pub fn take_drops(&self) -> io::Result<u64> {
        let mut stats = libc::tpacket_stats {
            tp_packets: 0,
            tp_drops: 0,
        };
        let mut length = size_of_val(&stats) as u32;
        // SAFETY: the kernel writes no more than the length given.
        Errno::result(unsafe {
            libc::getsockopt(
                self.socket.as_raw_fd(),
                libc::SOL_PACKET,
                libc::PACKET_STATISTICS,
                (&raw mut stats).cast(),
                &raw mut length,
            )
        })?;
        Ok(stats.tp_drops.into())
    }
}

/// Closing a packet socket blocks for two RCU grace periods, which is most of what starting and stopping a network
/// takes. This leaves the last reference to each in a socket's own queue, where the kernel's collector of such cycles
/// closes them in the background, as it does the namespaces. If that fails they are simply closed here.
pub fn close_without_waiting(rings: Vec<Ring>) {
    let Ok((sender, holder)) = UnixDatagram::pair() else {
        return;
    };
    let descriptors: Vec<_> = rings
        .iter()
        .map(|ring| ring.socket.as_raw_fd())
        .chain([holder.as_raw_fd()])
        .collect();
    let _ = sendmsg::<()>(
        sender.as_raw_fd(),
        &[io::IoSlice::new(&[0])],
        &[ControlMessage::ScmRights(&descriptors)],
        MsgFlags::empty(),
        None,
    );
    // In this order: closing the sender is what sets the collector off.
    drop((rings, holder, sender));
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and nothing borrows from it now.
        let _ = unsafe {
            munmap(
                self.memory.cast(),
                self.shape.tp_block_size as usize * self.shape.tp_block_nr as usize,
            )
        };
    }
}

/// A virtio-net header and a frame, in two pieces, and the interface to send them from.
pub struct Outgoing<'a> {
    pub interface: u32,
    pub ether_type: u16,
    pub pieces: [&'a [u8]; 2],
}

#[derive(Default)]
pub struct Sender {
    parts: Vec<(libc::sockaddr_ll, [libc::iovec; 2])>,
    headers: Vec<libc::mmsghdr>,
}

impl Sender {
    /// Sends the frames in order through the ring's socket, past its own ears, and calls `refused` with the place of each
    /// that the kernel would not take.
    pub fn send<'a>(
        &mut self,
        through: &Ring,
        frames: impl Iterator<Item = Outgoing<'a>>,
        mut refused: impl FnMut(usize),
    ) {
        let piece = |bytes: &[u8]| libc::iovec {
            iov_base: bytes.as_ptr().cast_mut().cast(),
            iov_len: bytes.len(),
        };
        self.parts.clear();
        self.parts.extend(frames.map(|frame| {
            (
                link_address(frame.interface, frame.ether_type),
                frame.pieces.map(piece),
            )
        }));

        self.headers.clear();
        self.headers
            .extend(self.parts.iter_mut().map(|(address, pieces)| {
                // SAFETY: all zeros is a valid `mmsghdr`.
                let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
                header.msg_hdr.msg_name = (&raw mut *address).cast();
                header.msg_hdr.msg_namelen = size_of_val(address) as u32;
                header.msg_hdr.msg_iov = pieces.as_mut_ptr();
                header.msg_hdr.msg_iovlen = 2;
                header
            }));

        let mut done = 0;
        while let rest @ [_, ..] = &mut self.headers[done..] {
            // SAFETY: every pointer is into `parts`, or into a slice that outlives this call and is only read.
            match Errno::result(unsafe {
                libc::sendmmsg(
                    through.socket.as_raw_fd(),
                    rest.as_mut_ptr(),
                    rest.len() as u32,
                    libc::MSG_DONTWAIT as _,
                )
            }) {
                Ok(sent) => done += sent as usize,
                Err(Errno::EINTR) => {}
                Err(_) => {
                    refused(done);
                    done += 1;
                }
            }
        }
    }
}
