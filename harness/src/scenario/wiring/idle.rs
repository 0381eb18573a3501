//! Finds settings that never take effect. They are no error, as a sweep may give them their effect in another
//! combination.

use crate::network::{Action, FULL_MTU, JitterShape, Joined, Layout, Link, NO_MTU, Patch, Paths};

/// A setting that needs another.
struct Need {
    words: &'static str,
    is_set: fn(&Link) -> bool,
    is_met: fn(&Link) -> bool,
}

const NEEDS: [Need; 3] = [
    Need {
        words: "`burst` does nothing without `loss`",
        is_set: |link| link.burst > 0.0,
        is_met: |link| link.loss > 0.0 || link.trace.is_some(),
    },
    Need {
        words: "`jitter_shape` does nothing without `jitter`",
        is_set: |link| link.jitter_shape != JitterShape::default(),
        is_met: |link| !link.jitter.is_zero(),
    },
    Need {
        words: "`keep_order: false` does nothing on a link whose delay never varies",
        is_set: |link| !link.keep_order,
        is_met: |link| !link.jitter.is_zero() || link.spells.is_some() || link.trace.is_some(),
    },
];

/// Each says where the setting is, and what it lacks.
pub fn idle_settings(layout: &Layout) -> Vec<String> {
    let mut idle = unmet_needs(layout);

    let own = &layout.pair_links;
    if own.default.is_some() && !layout.routers().is_empty() {
        let mut paths = Paths::new(layout);
        let uses_default = |pair: (usize, usize)| {
            !own.listed.contains_key(&pair)
                && paths.joined(layout, pair.0, pair.1) == Some(Joined::ByOwnLink)
        };
        if !layout.pairs().any(uses_default) {
            idle.push("`default_link` does nothing, since every pair has a listed link or a path through routers".into());
        }
    }

    let is_jumbo = |patch: Patch| patch.mtu.is_some_and(|mtu| mtu > FULL_MTU && mtu != NO_MTU);
    if layout.settings().any(is_jumbo) && layout.host_mtus().iter().all(|&mtu| mtu == FULL_MTU) {
        idle.push("an `mtu` over 1500 does nothing unless a host's link under `links` or `default_link` has one too".into());
    }
    idle
}

fn unmet_needs(layout: &Layout) -> Vec<String> {
    let own = &layout.pair_links;
    let sets_any = |patch: Patch| {
        NEEDS
            .iter()
            .any(|need| (need.is_set)(&Link::default().patched(&patch)))
    };
    if !layout.settings().any(sets_any) {
        return Vec::new();
    }

    let mut found = Vec::new();
    let mut check = |place: String, first: Link, applies: &dyn Fn(&Action) -> Option<Patch>| {
        let mut states = vec![first];
        for patch in layout
            .changes
            .iter()
            .filter_map(|change| applies(&change.action))
        {
            states.push(states[states.len() - 1].patched(&patch));
        }

        for need in &NEEDS {
            let set = || states.iter().filter(|link| (need.is_set)(link));
            if set().next().is_some() && !set().any(need.is_met) {
                found.push(format!("{place}: {}", need.words));
            }
        }
    };

    // An event on any pair may be meant for one with the default link.
    check(
        "default_link".into(),
        own.default.unwrap_or_default(),
        &|action| match action {
            Action::Patch(pairs, patch)
                if pairs.iter().any(|pair| !own.listed.contains_key(&pair)) =>
            {
                Some(*patch)
            }
            _ => None,
        },
    );

    for (entry, settings) in own.entries.iter().enumerate() {
        let is_own = |pair| own.listed.get(&pair) == Some(&entry);
        check(
            format!("links[{entry}]"),
            Link::default().patched(settings),
            &|action| match action {
                Action::Patch(pairs, patch) if pairs.iter().any(is_own) => Some(*patch),
                _ => None,
            },
        );
    }

    for (id, shared) in (0..).zip(&layout.shared) {
        check(
            shared.place.describe(layout),
            shared.link,
            &|action| match action {
                Action::PatchShared(changed, patch) if changed.contains(&id) => Some(*patch),
                _ => None,
            },
        );
    }
    found
}
