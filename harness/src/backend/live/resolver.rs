//! What names resolve to. Each place in the network has a hosts file of its own, since a NAT hides addresses.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::fs::File;
use std::net::Ipv4Addr;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::Result;

use super::mounts;
use crate::network::{Addresses, Host, InterfaceId, Layout, Owner};
use crate::overlay::Directory;

const HOSTS_FILE: &str = "/etc/hosts";

/// Hosts that see the same addresses share a view, which is that of one of them. `None` is that of any public host.
type View = Option<Host>;

fn view_of(layout: &Layout, host: Host) -> View {
    let is_alike = |other: Host| {
        layout.interfaces[other].nat == layout.interfaces[host].nat
            && layout.interfaces_of(other).count() == 1
    };
    let is_behind_nat = |id: InterfaceId| layout.interfaces[id].nat.is_some();

    if !layout.interfaces_of(host).any(is_behind_nat) {
        None
    } else if is_alike(host) {
        (0..=host).find(|&other| is_alike(other))
    } else {
        Some(host)
    }
}

fn file_of(view: View) -> PathBuf {
    mounts::scratch(&view.map_or("hosts".into(), |host| format!("hosts-{host}")))
}

fn mount(
    layout: &Layout,
    addresses: &Addresses,
    view: View,
    overlay: Option<&Directory>,
) -> Result<()> {
    mounts::replace_file(HOSTS_FILE, &file_of(view), || {
        table(layout, addresses, view, overlay)
    })
}

pub fn mount_public_view(layout: &Layout) -> Result<()> {
    mount(layout, &Addresses::new(layout), None, None)
}

pub struct Resolver {
    addresses: RefCell<Addresses>,
    /// Those that have a file.
    views: RefCell<BTreeSet<View>>,
    /// Its hosts know one another by the addresses that they began with, whatever NATs lie between.
    overlay: Option<Directory>,
}

impl Resolver {
    pub fn new(addresses: Addresses, overlay: Option<Directory>) -> Self {
        Self {
            overlay,
            addresses: addresses.into(),
            views: BTreeSet::from([None]).into(),
        }
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses.borrow().clone()
    }

    /// This thread must be in a mount namespace that is the program's alone.
    pub fn mount_view_of(&self, layout: &Layout, host: Host) -> Result<()> {
        let view = if self.overlay.is_some() {
            Some(host)
        } else {
            view_of(layout, host)
        };
        if view.is_some() {
            self.views.borrow_mut().insert(view);
            mount(
                layout,
                &self.addresses.borrow(),
                view,
                self.overlay.as_ref(),
            )?;
        }
        Ok(())
    }

    /// Names follow their owner at once. It gives the new IPv4 address.
    pub fn readdress(&self, layout: &Layout, owner: Owner, number: usize) -> Result<Ipv4Addr> {
        let mut addresses = self.addresses.borrow_mut();
        addresses.readdress(layout, owner, number);

        // A file keeps its length, so a program that is reading it finds every name.
        for &view in self.views.borrow().iter() {
            let file = File::options().write(true).open(file_of(view))?;
            file.write_all_at(
                table(layout, &addresses, view, self.overlay.as_ref()).as_bytes(),
                0,
            )?;
        }
        Ok(addresses.v4(owner))
    }
}

fn table(
    layout: &Layout,
    addresses: &Addresses,
    view: View,
    overlay: Option<&Directory>,
) -> String {
    let overlay = overlay.filter(|it| view.is_some_and(|viewer| it.has_member(viewer)));
    let at_start = overlay.map(|_| Addresses::new(layout));

    let mut table = String::from("127.0.0.1 localhost\n::1 localhost\n");
    let mut add = |address: &dyn Display, names: &[String], suffix: &str| {
        let _ = write!(table, "{address:15}");
        for name in names {
            let _ = write!(table, " {}", spellings(&format!("{name}{suffix}")));
        }
        table.push('\n');
    };

    let slugs = layout.slugs();
    let (of_nodes, of_nats) = slugs.split_at(layout.names.len());
    // These come first, so that an address which several hosts share is shown by its NAT's name.
    for (id, slug) in of_nats.iter().enumerate() {
        let own = Owner::Nat(id);
        let names = std::slice::from_ref(slug);
        add(&addresses.v4(own), names, "");
        add(&addresses.v6(own), names, "");
    }

    for (id, interface) in layout.interfaces.iter().enumerate() {
        let own = Owner::Interface(id);
        let host = &of_nodes[interface.host];
        let mut names = Vec::from_iter((id == interface.host).then(|| host.clone()));
        names.extend(interface.name.iter().map(|name| format!("{host}.{name}")));

        let public = addresses.seen_within(layout, None, id);
        let seen = view.map_or(public, |viewer| addresses.seen_from(layout, viewer, id));
        let carried = at_start
            .as_ref()
            .filter(|_| overlay.is_some_and(|it| it.has_member(interface.host)));
        add(&carried.map_or(seen, |it| it.v4(own)), &names, "");
        add(&carried.unwrap_or(addresses).v6(own), &names, "");
        add(&addresses.v4(own), &names, ".private");
        add(&public, &names, ".public");
    }

    for router in layout.routers() {
        let names = std::slice::from_ref(&of_nodes[router]);
        add(&addresses.v4(Owner::Router(router)), names, "");
        add(&addresses.v6(Owner::Router(router)), names, "");
    }
    table
}

/// A name, and the forms in which programs look it up. Most turn one with accents into Punycode first (RFC 5891).
fn spellings(slug: &str) -> String {
    if slug.is_ascii() {
        return slug.to_owned();
    }

    let mut others = BTreeSet::from([slug.to_lowercase()]);
    others.extend(idna::domain_to_ascii(slug));
    // Python still follows the older RFC 3490, which spells two letters otherwise.
    others.extend(idna::domain_to_ascii(
        &slug.replace('ß', "ss").replace('ς', "σ"),
    ));
    others.remove(slug);
    format!("{slug} {}", Vec::from_iter(others).join(" "))
}
