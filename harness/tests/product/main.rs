//! laglab as its users meet it. These are one program, so that the tests on real sockets can have the machine to themselves.

mod adaptive;
mod angel;
mod campaigns;
mod faults;
mod input;
mod lab;
mod links;
mod manual;
mod programs;
mod properties;
mod server;
