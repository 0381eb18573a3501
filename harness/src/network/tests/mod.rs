//! The network against closed forms and the RFCs, in virtual time.

mod bench;
mod flows;
mod interfaces;
mod links;
mod nats;
mod properties;
mod queues;
mod radio;
mod routers;
