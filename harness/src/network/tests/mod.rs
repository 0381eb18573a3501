//! The network against closed forms and the RFCs, in virtual time.

mod bench;
mod flows;
mod links;
mod properties;
mod queues;
mod routers;
