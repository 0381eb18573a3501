//! What a link costs on a radio, where a datagram that is lost has first been tried many times.

use super::link::Link;
use crate::{NodeSet, PerNode};

/// Players this near to one another share a room. If they are crowded and lose datagrams, they are on a radio.
const NEAR_MS: f64 = 3.0;
/// A lost datagram has held up its sender for about as long as this many that arrived.
const AIR_OF_A_LOSS: f64 = 20.0;
/// From this price on, the air is full.
const FULL_PRICE: f64 = 0.1;
/// Every link then has a price, most of which is the doing of the few that lose.
const OWN_SHARE_OF_PRICE: f64 = 0.2;
/// A link that loses more takes more from the others than it delivers.
const HOPELESS_LOSS: f64 = 0.5;

/// Whether the node may share the air with most of its peers.
pub fn is_shared(links: &PerNode<Link>) -> bool {
    let near = links.select(|link| link.shortest_delay_ms.is_some_and(|ms| ms < NEAR_MS));
    2 * near.len() >= links.iter().count()
}

/// `loss` is the lesser of the link's two directions, since a queue that overflows loses only one way.
pub fn price(measured_price: f64, loss: f64) -> f64 {
    let fullness = (measured_price / FULL_PRICE).min(1.0);
    OWN_SHARE_OF_PRICE * measured_price + AIR_OF_A_LOSS * fullness * loss
}

/// Only probes cross such a link, and they would take a minute to outweigh what it has lost. So it is tried again
/// whenever the latest of them got through both ways.
pub fn hopeless(links: &PerNode<Link>) -> NodeSet {
    let lossy = links.select(|link| link.inbound.loss().min(link.outbound.loss()) > HOPELESS_LOSS);
    lossy - links.select(|link| link.inbound.is_clear && link.outbound.is_clear)
}
