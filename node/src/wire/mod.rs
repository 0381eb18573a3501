//! The datagram format. The first byte says what follows.
//!
//! | First byte | Frame | Then |
//! |---|---|---|
//! | `00`-`7f` | direct message | the rest of a 15-bit number, payload (in `p2p`: the whole datagram is payload) |
//! | `80` | `p2p` message whose own first byte is `80` or more | payload |
//! | `81`, `82` | probe, echo | a serial byte |
//! | `83`, `84`, `85` | control, passed-on control, lobby | a postcard-encoded body |
//! | `86` | message for the server to relay | number, count, members to leave out, payload |
//! | `87` | snapshot | number, count, entry size, entries, padding |
//! | `88` | several frames in one datagram | for each, two bytes of length and the frame |
//! | `89`, `8a` | message for the receiver alone, and a second copy of one | number, payload |
//! | `8b` | upkeep of a path | a postcard-encoded body |
//! | `8c` | the sender's name, where no key shows it | member, token, frame |
//! | `8d` | [`Envelope`] | its head, relays, a datagram |
//! | `90`-`9f` | a note of 0 to 15 bytes riding on another frame | note, frame |
//! | `a0`-`ff` | routed message | number, trail, onward tree, payload |

mod datagram;
mod envelope;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::datagram::*;
pub use self::envelope::{Envelope, Purpose};
use crate::{MAX_RELAYS, NodeId};

const ESCAPED: u8 = 0x80;
const PROBE: u8 = 0x81;
const ECHO: u8 = 0x82;
const CONTROL: u8 = 0x83;
const PASSED: u8 = 0x84;
const LOBBY: u8 = 0x85;
const UPLOAD: u8 = 0x86;
const SNAPSHOT: u8 = 0x87;
const BUNDLE: u8 = 0x88;
const PRIVATE: u8 = 0x89;
const PRIVATE_REPAIR: u8 = 0x8a;
const UPKEEP: u8 = 0x8b;
const NAMED: u8 = 0x8c;
const ENVELOPE: u8 = 0x8d;
const NOTE: u8 = 0x90;
/// The low four bits hold the trail's length and the next one marks a repair.
const ROUTED_TO_END: u8 = 0xa0;
const ROUTED_TO_ONE: u8 = 0xc0;
const ROUTED_TO_TREE: u8 = 0xe0;
const REPAIR: u8 = 0x10;

/// Bytes of header on a direct message.
pub const DIRECT_HEADER: usize = 2;
/// Bytes of header on a direct message for its receiver alone.
pub const PRIVATE_HEADER: usize = 3;
/// Bytes of header on a message that one relay has passed on to its last receiver.
pub const RELAYED_HEADER: usize = 4;
/// The longest note that can ride on a frame.
pub const MAX_NOTE: usize = 15;

/// The bytes are not a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed datagram")]
pub struct Malformed;

/// A 15-bit message number that wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(from = "u16")]
pub struct Seq(u16);

impl Seq {
    /// How many numbers there are.
    pub const RANGE: u16 = 1 << 15;

    /// The low 15 bits of `number`.
    pub const fn new(number: u16) -> Self {
        Self(number % Self::RANGE)
    }

    /// The number `steps` later, or earlier if negative.
    pub const fn plus(self, steps: i16) -> Self {
        Self::new(self.0.wrapping_add_signed(steps))
    }

    /// How far this is ahead of `other`, the short way round.
    pub const fn since(self, other: Self) -> i16 {
        ((self.0.wrapping_sub(other.0) << 1) as i16) >> 1
    }
}

impl From<u16> for Seq {
    fn from(number: u16) -> Self {
        Self::new(number)
    }
}

/// The part of a source's tree that a relay is to serve. The message carries it, so relays hold no routes, and no mix
/// of old and new routes can loop or leave a member out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Onward<'a> {
    /// A single member.
    One(NodeId),
    /// Pairs of bytes in depth-first order: a member, and how many of the following pairs lie below it.
    Tree(&'a [u8]),
}

impl<'a> Onward<'a> {
    /// Nobody: the receiver is the last on its path.
    pub const NOBODY: Self = Self::Tree(&[]);

    /// The shortest form of `pairs`.
    pub fn new(pairs: &'a [u8]) -> Self {
        if let [member, 0] = pairs {
            Self::One(NodeId(*member))
        } else {
            Self::Tree(pairs)
        }
    }

    /// The next hops, each with what it is to serve in turn.
    pub fn next_hops(mut self) -> impl Iterator<Item = (NodeId, Self)> {
        std::iter::from_fn(move || match std::mem::replace(&mut self, Self::NOBODY) {
            Self::One(member) => Some((member, Self::NOBODY)),
            Self::Tree(pairs) => {
                let ([member, count], rest) = pairs.split_first_chunk()?;
                let (below, siblings) = rest.split_at_checked(usize::from(*count) * 2)?;
                self = Self::Tree(siblings);
                Some((NodeId(*member), Self::new(below)))
            }
        })
    }
}

/// A game message and its route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routed<'a> {
    /// The source's number for it.
    pub seq: Seq,
    /// The members that it passed before its sender, the source first. Empty when the sender is the source.
    pub trail: &'a [u8],
    /// Whom the receiver is to pass it on to.
    pub onward: Onward<'a>,
    /// Whether this is a second copy, sent to make up for a loss.
    pub repair: bool,
    /// The game's bytes.
    pub payload: &'a [u8],
}

impl<'a> Routed<'a> {
    /// A message from its source straight to its receiver.
    pub fn direct(seq: Seq, payload: &'a [u8]) -> Self {
        Self {
            seq,
            trail: &[],
            onward: Onward::NOBODY,
            repair: false,
            payload,
        }
    }

    /// Who wrote it, given who sent this datagram.
    pub fn source(&self, sender: NodeId) -> NodeId {
        self.trail.first().map_or(sender, |&id| NodeId(id))
    }
}

/// A server's bundle of updates for one player.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot<'a> {
    /// The server's number for it.
    pub seq: Seq,
    /// How many entries it holds.
    pub count: u8,
    /// The length of each update, or 0 when each has two bytes of length before it.
    pub width: u8,
    /// For each entry the source and its update; then padding.
    pub body: &'a [u8],
}

impl<'a> Snapshot<'a> {
    /// Bytes before the body.
    pub const HEADER: usize = 5;

    /// Each source with its update.
    pub fn entries(self) -> impl Iterator<Item = Result<(NodeId, &'a [u8]), Malformed>> {
        let mut reader = Reader(self.body);
        (0..self.count).map(move |_| {
            let source = NodeId(reader.byte()?);
            let length = if self.width == 0 {
                reader.word()?
            } else {
                self.width.into()
            };
            Ok((source, reader.take(length.into())?))
        })
    }
}

/// One datagram's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A game message as plain P2P sends it, with no header.
    Bare(&'a [u8]),
    /// A numbered game message.
    Message(Routed<'a>),
    /// A game message for its receiver alone.
    Private {
        /// The source's number for it, among those for this receiver.
        seq: Seq,
        /// Whether this is a second copy, sent to make up for a loss.
        repair: bool,
        /// The game's bytes.
        payload: &'a [u8],
    },
    /// What two members have sealed for each other, on its way through others.
    Envelope(Envelope<'a>),
    /// Checks a path, or helps to make one. No policy sees it.
    Upkeep(&'a [u8]),
    /// A game message for the server to relay.
    Upload {
        /// The source's number for it.
        seq: Seq,
        /// The members that got this message directly.
        except: &'a [u8],
        /// The game's bytes.
        payload: &'a [u8],
    },
    /// Several players' updates.
    Snapshot(Snapshot<'a>),
    /// Asks for an echo of this serial.
    Probe(u8),
    /// Answers a probe.
    Echo(u8),
    /// A routing policy's own message.
    Control(&'a [u8]),
    /// A policy's message, on its way round a bad link.
    Passed(&'a [u8]),
    /// Joining and leaving.
    Lobby(&'a [u8]),
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    fn word(&mut self) -> Result<u16, Malformed> {
        Ok(u16::from_be_bytes([self.byte()?, self.byte()?]))
    }

    fn counted(&mut self, unit: usize) -> Result<&'a [u8], Malformed> {
        let count = self.byte()?;
        self.take(usize::from(count) * unit)
    }
}

impl<'a> Frame<'a> {
    /// The first sending of a message for its receiver alone.
    pub fn private(seq: Seq, payload: &'a [u8]) -> Self {
        Self::Private {
            seq,
            repair: false,
            payload,
        }
    }

    /// Reads a frame. `bare` says whether the game sends its messages without headers, as `p2p` does.
    pub fn decode(datagram: &'a [u8], bare: bool) -> Result<Self, Malformed> {
        let mut reader = Reader(datagram);
        let kind = reader.byte()?;
        Ok(match kind {
            ..ESCAPED if bare => Self::Bare(datagram),
            ..ESCAPED => Self::Message(Routed::direct(
                Seq(u16::from_be_bytes([kind, reader.byte()?])),
                reader.0,
            )),
            ESCAPED if bare => Self::Bare(reader.0),
            PROBE if datagram.len() == 2 => Self::Probe(reader.byte()?),
            ECHO if datagram.len() == 2 => Self::Echo(reader.byte()?),
            CONTROL => Self::Control(reader.0),
            PASSED => Self::Passed(reader.0),
            LOBBY => Self::Lobby(reader.0),
            PRIVATE | PRIVATE_REPAIR => Self::Private {
                seq: reader.word()?.into(),
                repair: kind == PRIVATE_REPAIR,
                payload: reader.0,
            },
            UPKEEP => Self::Upkeep(reader.0),
            ENVELOPE => Self::Envelope(Envelope::decode(reader.0)?),
            UPLOAD => Self::Upload {
                seq: reader.word()?.into(),
                except: reader.counted(1)?,
                payload: reader.0,
            },
            SNAPSHOT => {
                let seq = reader.word()?.into();
                let count = reader.byte()?;
                let width = reader.byte()?;
                let snapshot = Snapshot {
                    seq,
                    count,
                    width,
                    body: reader.0,
                };
                snapshot.entries().try_for_each(|entry| entry.map(drop))?;
                Self::Snapshot(snapshot)
            }
            ROUTED_TO_END.. if !bare => {
                let seq = reader.word()?.into();
                let trail = reader.take(usize::from(kind) & MAX_RELAYS)?;
                let onward = match kind {
                    ROUTED_TO_TREE.. => Onward::new(reader.counted(2)?),
                    ROUTED_TO_ONE.. => Onward::One(NodeId(reader.byte()?)),
                    _ => Onward::NOBODY,
                };
                Self::Message(Routed {
                    seq,
                    trail,
                    onward,
                    repair: kind & REPAIR != 0,
                    payload: reader.0,
                })
            }
            _ => return Err(Malformed),
        })
    }

    /// Whether it carries the game's messages.
    pub fn is_game(&self) -> bool {
        match self {
            Self::Bare(_) | Self::Message(_) | Self::Private { .. } => true,
            Self::Upload { .. } | Self::Snapshot(_) => true,
            Self::Envelope(envelope) => {
                matches!(envelope.purpose, Purpose::Routed | Purpose::Fallback)
            }
            _ => false,
        }
    }

    /// Writes the frame.
    pub fn encode(&self) -> Vec<u8> {
        match *self {
            Self::Bare(payload @ [..ESCAPED, ..]) => payload.to_vec(),
            Self::Bare(payload) => [&[ESCAPED], payload].concat(),
            Self::Message(message) if message == Routed::direct(message.seq, message.payload) => {
                [&message.seq.0.to_be_bytes(), message.payload].concat()
            }
            Self::Message(Routed {
                seq,
                trail,
                onward,
                repair,
                payload,
            }) => {
                let (kind, lead, pairs): (u8, Option<u8>, &[u8]) = match onward {
                    Onward::Tree([]) => (ROUTED_TO_END, None, &[]),
                    Onward::One(member) => (ROUTED_TO_ONE, Some(member.0), &[]),
                    Onward::Tree(pairs) => (ROUTED_TO_TREE, Some((pairs.len() / 2) as u8), pairs),
                };
                let kind = kind | trail.len() as u8 | if repair { REPAIR } else { 0 };
                [
                    &[kind][..],
                    &seq.0.to_be_bytes(),
                    trail,
                    lead.as_slice(),
                    pairs,
                    payload,
                ]
                .concat()
            }
            Self::Upload {
                seq,
                except,
                payload,
            } => [
                &[UPLOAD][..],
                &seq.0.to_be_bytes(),
                &[except.len() as u8],
                except,
                payload,
            ]
            .concat(),
            Self::Snapshot(Snapshot {
                seq,
                count,
                width,
                body,
            }) => [&[SNAPSHOT][..], &seq.0.to_be_bytes(), &[count, width], body].concat(),
            Self::Probe(serial) => vec![PROBE, serial],
            Self::Echo(serial) => vec![ECHO, serial],
            Self::Control(body) => [&[CONTROL], body].concat(),
            Self::Passed(body) => [&[PASSED], body].concat(),
            Self::Lobby(body) => [&[LOBBY], body].concat(),
            Self::Private {
                seq,
                repair,
                payload,
            } => {
                let kind = if repair { PRIVATE_REPAIR } else { PRIVATE };
                [&[kind][..], &seq.0.to_be_bytes(), payload].concat()
            }
            Self::Upkeep(body) => [&[UPKEEP], body].concat(),
            Self::Envelope(envelope) => envelope.encode_after(ENVELOPE),
        }
    }
}

/// Encodes the body of a control frame.
pub fn pack(body: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(body).expect("control messages hold only plain data")
}

/// Decodes the body of a control frame.
pub fn unpack<T: DeserializeOwned>(body: &[u8]) -> Result<T, Malformed> {
    match postcard::take_from_bytes(body) {
        Ok((value, [])) => Ok(value),
        _ => Err(Malformed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn common_frames_are_as_small_as_documented() {
        let direct = Routed::direct(Seq::new(300), &[7; 48]);
        assert_eq!(Frame::Bare(&[7; 48]).encode().len(), 48);
        assert_eq!(Frame::Message(direct).encode().len(), 48 + DIRECT_HEADER);
        assert_eq!(
            Frame::Message(Routed {
                onward: Onward::One(NodeId(1)),
                ..direct
            })
            .encode()
            .len(),
            52
        );
        assert_eq!(
            Frame::Message(Routed {
                trail: &[0],
                ..direct
            })
            .encode()
            .len(),
            48 + RELAYED_HEADER
        );
        assert_eq!(Frame::Probe(9).encode().len(), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 5000, ..Default::default() })]
        #[test]
        fn whatever_decodes_encodes_to_the_same_frame(bytes in prop::collection::vec(any::<u8>(), 0..60), bare: bool) {
            if let Ok(frame) = Frame::decode(&bytes, bare) {
                let again = frame.encode();
                prop_assert_eq!(Frame::decode(&again, bare), Ok(frame));
            }
        }
    }
}
