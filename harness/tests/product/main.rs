//! laglab as its users meet it. These are one program, so that the tests on real sockets can have the machine to themselves.

mod adaptive;
mod angel;
mod campaigns;
mod faults;
mod flows;
mod gate;
mod hosts;
mod input;
mod lab;
mod library;
mod links;
mod live;
mod manual;
mod nats;
mod overlay;
mod programs;
mod properties;
mod provenance;
mod routers;
mod samples;
mod server;
mod stored;
mod text;
mod validity;
mod variants;
