//! Chooses as many direct links as the degrees allow: a greedy start, then augmenting paths.

use crate::{NodeId, NodeSet, PerNode};

/// A large set of `candidates` in which no player has more than its `free` degrees, which it uses up.
///
/// The search does not shrink odd cycles, so it can fall a link short of the best; it stays quick enough to run between
/// two relayed updates.
pub fn most_links(
    candidates: &[(NodeId, NodeId)],
    free: &mut PerNode<u8>,
) -> Vec<(NodeId, NodeId)> {
    let mut search = Search {
        spare: [NodeSet::default(); 256],
        chosen: [NodeSet::default(); 256],
        free: [0; 256],
    };
    for &(a, b) in candidates {
        search.spare[a.index()].insert(b);
        search.spare[b.index()].insert(a);
    }
    for (id, &degree) in free.iter() {
        search.free[id.index()] = degree;
    }

    // Those with the fewest choices go first.
    let mut players: Vec<_> = free.iter().map(|(id, _)| id).collect();
    players.sort_by_key(|id| search.spare[id.index()].len());
    let mut has_grown = true;
    while has_grown {
        has_grown = false;
        for &player in &players {
            has_grown |= search.add_link_at(player);
        }
    }

    for (id, degree) in free.iter_mut() {
        *degree = search.free[id.index()];
    }
    candidates
        .iter()
        .copied()
        .filter(|&(a, b)| search.chosen[a.index()].contains(b))
        .collect()
}

struct Search {
    spare: [NodeSet; 256],
    chosen: [NodeSet; 256],
    free: [u8; 256],
}

impl Search {
    fn add_link_at(&mut self, player: NodeId) -> bool {
        if self.free[player.index()] == 0 {
            return false;
        }
        self.free[player.index()] -= 1;
        let added = self.extend(player, &mut NodeSet::default());
        self.free[player.index()] += u8::from(!added);
        added
    }

    /// Finds `from` one more link, moving other links aside if need be.
    fn extend(&mut self, from: NodeId, tried: &mut NodeSet) -> bool {
        if let Some(open) = self.spare[from.index()]
            .iter()
            .find(|to| self.free[to.index()] > 0)
        {
            self.free[open.index()] -= 1;
            self.flip(from, open);
            return true;
        }
        while let Some(full) = (self.spare[from.index()] - *tried).iter().next() {
            tried.insert(full);
            for displaced in self.chosen[full.index()] {
                self.flip(from, full);
                self.flip(full, displaced);
                if self.extend(displaced, tried) {
                    return true;
                }
                self.flip(full, displaced);
                self.flip(from, full);
            }
        }
        false
    }

    fn flip(&mut self, a: NodeId, b: NodeId) {
        let (from, to) = match self.chosen[a.index()].contains(b) {
            true => (&mut self.chosen, &mut self.spare),
            false => (&mut self.spare, &mut self.chosen),
        };
        for (end, other) in [(a, b), (b, a)] {
            from[end.index()].remove(other);
            to[end.index()].insert(other);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn exhaustive(links: &[(NodeId, NodeId)], free: [u8; 10]) -> usize {
        let Some((&(a, b), rest)) = links.split_first() else {
            return 0;
        };
        let mut after = free;
        let fits = [a, b].iter().all(|end| {
            after[end.index()]
                .checked_sub(1)
                .map(|n| after[end.index()] = n)
                .is_some()
        });
        exhaustive(rest, free).max(if fits { 1 + exhaustive(rest, after) } else { 0 })
    }

    #[test]
    fn comes_within_a_percent_of_exhaustive_search() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut found = 0;
        let mut best = 0;
        for _ in 0..300 {
            let degrees: [u8; 10] = std::array::from_fn(|_| rng.random_range(1..=3));
            let pairs = (0..10).flat_map(|a| (0..a).map(move |b| (NodeId(a), NodeId(b))));
            let candidates: Vec<_> = pairs.filter(|_| rng.random_bool(0.3)).collect();
            let links = most_links(
                &candidates,
                &mut (0..10)
                    .map(|id| (NodeId(id), degrees[usize::from(id)]))
                    .collect(),
            );
            for (id, degree) in degrees.into_iter().enumerate() {
                assert!(
                    links
                        .iter()
                        .filter(|(a, b)| a.index() == id || b.index() == id)
                        .count()
                        <= degree.into()
                );
            }
            found += links.len();
            best += exhaustive(&candidates, degrees);
        }
        assert!(
            found <= best && found * 100 >= best * 99,
            "{found} of {best}"
        );
    }
}
