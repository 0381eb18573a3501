//! Gives every fragment of a datagram its ports, which only the first one carries.

use rustc_hash::FxHashMap;

use super::frame::{Fragment, Frame};
use crate::network::{Flow, InterfaceId};

/// A kernel sends a datagram's fragments together and in order, so few are ever unfinished.
const MOST_UNFINISHED: usize = 1024;

#[derive(Default)]
pub struct Fragments {
    /// By sender and identification, the flow of the first fragment.
    unfinished: FxHashMap<(InterfaceId, u32), Flow>,
}

impl Fragments {
    pub fn complete(&mut self, from: InterfaceId, frame: Frame, flow: &mut Flow) {
        let Some(Fragment {
            id,
            is_first,
            is_last,
        }) = frame.transport().and_then(|it| it.fragment)
        else {
            return;
        };

        if is_first {
            if self.unfinished.len() == MOST_UNFINISHED {
                self.unfinished.clear();
            }
            self.unfinished.insert((from, id), *flow);
        } else if let Some(first) = self.unfinished.get(&(from, id)) {
            flow.source_port = first.source_port;
            flow.destination_port = first.destination_port;
        }
        if is_last {
            self.unfinished.remove(&(from, id));
        }
    }
}
