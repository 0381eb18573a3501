//! An interface's offloads, through the ethtool ioctl as `linux/ethtool.h` describes it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

const GET_STRINGS: u32 = 0x1b;
const COUNT_STRINGS: u32 = 0x37;
const SET_FEATURES: u32 = 0x3b;
const FEATURE_NAMES: u32 = 4;
const NAME_WORDS: usize = 8;

/// Turns off the offloads whose names `is_unwanted` picks, on an interface of this thread's namespace.
pub fn turn_off_offloads(interface: &str, is_unwanted: impl Fn(&str) -> bool) -> io::Result<()> {
    let socket = socket(
        AddressFamily::Inet,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?;

    // The command, a reserved word, a 64-bit mask of the sets to count, and room for one count.
    let [low, high] = match cfg!(target_endian = "little") {
        true => [1 << FEATURE_NAMES, 0],
        false => [0, 1 << FEATURE_NAMES],
    };
    let mut counting = [COUNT_STRINGS, 0, low, high, 0];
    // SAFETY: the kernel writes one count for the one set.
    unsafe { ask(&socket, interface, &mut counting) }?;
    let count = counting[4] as usize;

    let mut naming = vec![GET_STRINGS, FEATURE_NAMES, count as u32];
    naming.resize(3 + count * NAME_WORDS, 0);
    // SAFETY: there is room for every name, and their number is fixed when the kernel is built.
    unsafe { ask(&socket, interface, &mut naming) }?;

    // For each 32 features there is a mask of those to set, and then their values, which stay zero.
    let blocks = count.div_ceil(32);
    let mut setting = vec![SET_FEATURES, blocks as u32];
    setting.resize(2 + blocks * 2, 0);
    for (feature, words) in naming[3..].chunks(NAME_WORDS).enumerate() {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        if is_unwanted(String::from_utf8_lossy(&bytes).trim_end_matches('\0')) {
            setting[2 + feature / 32 * 2] |= 1 << (feature % 32);
        }
    }
    // SAFETY: the kernel only reads the blocks that are announced.
    unsafe { ask(&socket, interface, &mut setting) }
}

/// # Safety
///
/// `command` must have room for all that the kernel reads or writes for it.
unsafe fn ask(socket: &OwnedFd, interface: &str, command: &mut [u32]) -> io::Result<()> {
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: command.as_mut_ptr().cast(),
        },
    };
    let name = request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut();
    for (place, byte) in name.zip(interface.bytes()) {
        *place = byte as libc::c_char;
    }

    // SAFETY: the request outlives the call, and the caller vouches for the command.
    Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request)
    })?;
    Ok(())
}
