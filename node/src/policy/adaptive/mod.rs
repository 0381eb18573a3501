//! Our policies. Both aim at one thing: the share of messages that arrive before the deadline.
//!
//! A [`monitor`] measures each direction of each link on the game's own packets. [`Mesh`] then chooses each source's
//! tree, and [`Star`] the pairs that talk directly beside a server.

mod adverts;
mod air;
mod allowance;
mod crowding;
mod hiccups;
mod journey;
mod link;
mod matching;
mod mesh;
mod monitor;
mod note;
mod planner;
mod rating;
mod repair;
mod routing;
mod star;
mod stream;
mod view;
mod way;

use serde::{Deserialize, Serialize};

pub use self::mesh::Mesh;
pub use self::star::Star;
use crate::NodeId;
use crate::wire::Seq;

#[derive(Serialize, Deserialize)]
enum Control {
    Advert(adverts::Advert),
    Again {
        source: NodeId,
        seq: Seq,
    },
    Plan(planner::Plan),
    PlanTaken(u32),
    /// Asks its source for a message that was for this node alone.
    PrivateAgain(Seq),
}
