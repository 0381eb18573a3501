//! Counter-Strike's packet sizes, as Ahmed and Shirmohammadi give them (section VII). Extreme(a, b) is the Gumbel
//! distribution with mode a and scale b.

use rand::{Rng, RngExt};
use rand_distr::Gumbel;

/// One packet's luck: a standard Gumbel draw, which gives a size for any kind of packet.
#[derive(Clone, Copy, Debug)]
pub struct Draw(f64);

impl Draw {
    /// A new draw.
    pub fn new(rng: &mut impl Rng) -> Self {
        Self(rng.sample(Gumbel::new(0.0, 1.0).expect("the scale is positive")))
    }

    /// A client's packet in bytes: Extreme(41, 6).
    pub fn client_size(self) -> f64 {
        41.0 + 6.0 * self.0
    }

    /// A server's packet about `players` others: Extreme(34.5 + 4.2n, 9 + 3n). It can be negative, or too large to send.
    pub fn server_size(self, players: usize) -> f64 {
        34.5 + 4.2 * players as f64 + (9.0 + 3.0 * players as f64) * self.0
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    #[test]
    fn sizes_pass_a_kolmogorov_smirnov_test() {
        const DRAWS: usize = 20_000;
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for (players, mode, scale) in [
            (None, 41.0, 6.0),
            (Some(5), 55.5, 24.0),
            (Some(15), 97.5, 54.0),
        ] {
            let size = |draw: Draw| players.map_or(draw.client_size(), |n| draw.server_size(n));
            let mut sizes: Vec<f64> = (0..DRAWS).map(|_| size(Draw::new(&mut rng))).collect();
            sizes.sort_by(f64::total_cmp);
            let gap = |(rank, size): (usize, &f64)| {
                ((-(-(size - mode) / scale).exp()).exp() - (rank as f64 + 0.5) / DRAWS as f64).abs()
            };
            let widest = sizes.iter().enumerate().map(gap).fold(0.0, f64::max);
            assert!(
                widest < 1.63 / (DRAWS as f64).sqrt(),
                "rejected at the 1% level: {widest}"
            );
        }
    }
}
