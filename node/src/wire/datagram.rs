//! What a datagram may hold around its frames: its sender's name, a note, and the lengths of a bundle.

use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::{
    BUNDLE, ECHO, Frame, LOBBY, MAX_NOTE, Malformed, NAMED, NOTE, PROBE, ROUTED_TO_END, Reader,
    pack, unpack,
};
use crate::NodeId;

/// Lets a member be known at a new address in a game without a key.
pub(crate) struct Name {
    pub id: NodeId,
    pub token: u64,
}

pub(crate) fn with_name(id: NodeId, token: u64, frame: &[u8]) -> Vec<u8> {
    [&[NAMED, id.0][..], &token.to_be_bytes(), frame].concat()
}

pub(crate) fn split_name(datagram: &[u8]) -> Result<(Option<Name>, &[u8]), Malformed> {
    let [NAMED, id, rest @ ..] = datagram else {
        return Ok((None, datagram));
    };
    let (&token, frame) = rest.split_first_chunk().ok_or(Malformed)?;
    let name = Name {
        id: NodeId(*id),
        token: u64::from_be_bytes(token),
    };
    Ok((Some(name), frame))
}

pub(crate) fn is_probe(datagram: &[u8]) -> bool {
    matches!(datagram.first(), Some(&(PROBE | ECHO)))
}

pub(crate) fn pack_lobby(message: &impl Serialize) -> Vec<u8> {
    Frame::Lobby(&pack(message)).encode()
}

pub(crate) fn unpack_lobby<T: DeserializeOwned>(datagram: &[u8]) -> Result<T, Malformed> {
    unpack(datagram.strip_prefix(&[LOBBY]).ok_or(Malformed)?)
}

pub(crate) fn is_lobby(datagram: &[u8]) -> bool {
    datagram.first() == Some(&LOBBY)
}

/// The size of the datagram that [`bundle`] makes of several frames.
pub(crate) fn bundle_size<'a>(frames: impl Iterator<Item = &'a Vec<u8>>) -> usize {
    1 + frames.map(|it| size_of::<u16>() + it.len()).sum::<usize>()
}

/// One datagram that holds all of `frames`.
pub(crate) fn bundle(mut frames: Vec<Vec<u8>>) -> Vec<u8> {
    if frames.len() == 1 {
        return frames.remove(0);
    }
    let mut datagram = vec![BUNDLE];
    for frame in frames {
        datagram.extend((frame.len() as u16).to_be_bytes());
        datagram.extend(frame);
    }
    datagram
}

/// The frames in a datagram, which holds one unless it is a bundle.
pub(crate) fn unbundle(datagram: &[u8]) -> Result<SmallVec<&[u8], 8>, Malformed> {
    let [BUNDLE, entries @ ..] = datagram else {
        return Ok(SmallVec::from([datagram]));
    };
    let mut reader = Reader(entries);
    let mut frames = SmallVec::new();
    while !reader.0.is_empty() {
        let length = reader.word()?;
        frames.push(reader.take(length.into())?);
    }
    Ok(frames)
}

pub(crate) fn with_note(note: &[u8], frame: &[u8]) -> Vec<u8> {
    assert!(note.len() <= MAX_NOTE, "a note is at most {MAX_NOTE} bytes");
    [&[NOTE | note.len() as u8], note, frame].concat()
}

/// The note that rides on a datagram, if any, and the frame that it rides on.
pub(crate) fn split_note(datagram: &[u8]) -> Result<(Option<&[u8]>, &[u8]), Malformed> {
    let mut reader = Reader(datagram);
    match reader.byte()? {
        kind @ NOTE..ROUTED_TO_END => Ok((Some(reader.take(usize::from(kind - NOTE))?), reader.0)),
        _ => Ok((None, datagram)),
    }
}
