//! The scenarios built into the binary.

macro_rules! shipped {
    ($($name:literal),*) => {
        /// Each one's name and text.
        pub const SHIPPED: &[(&str, &str)] = &[$(($name, include_str!(concat!("../../topologies/", $name, ".yaml")))),*];
    };
}

shipped!(
    "wired",
    "wireless",
    "wireless-radio",
    "walk",
    "blackout",
    "internet",
    "scale",
    "location",
    "all-modes",
    "line",
    "ping",
    "iperf3",
    "irtt",
    "dumbbell",
    "parking-lot",
    "backbone",
    "bufferbloat",
    "cubic-bbr",
    "game-download",
    "etcd",
    "hole-punch",
    "handover",
    "crowded-wifi",
    "overlay",
    "openarena"
);

pub fn text_of(name: &str) -> Option<&'static str> {
    SHIPPED
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .map(|(_, text)| *text)
}
