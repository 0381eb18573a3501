//! Counter-Strike's packet sizes, as Ahmed and Shirmohammadi give them (section VII). Extreme(a, b) is the Gumbel
//! distribution with mode a and scale b.

use rand::distr::OpenClosed01;
use rand::{Rng, RngExt};

/// The size that this share of packets does not exceed. It can be negative, or too large to send.
fn extreme(mode: f64, scale: f64, quantile: f64) -> f64 {
    mode - scale * (-quantile.ln()).ln()
}

/// A client's packet, in bytes.
pub fn client_size(rng: &mut impl Rng) -> usize {
    extreme(41.0, 6.0, rng.sample(OpenClosed01)).round() as usize
}

/// A server's packet about so many players, in bytes.
pub fn server_size(players: usize, quantile: f64) -> usize {
    let players = players as f64;
    extreme(34.5 + 4.2 * players, 9.0 + 3.0 * players, quantile).round() as usize
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    const DRAWS: usize = 20_000;

    /// Kolmogorov and Smirnov's test at the 1% level, on sizes that are rounded to whole bytes.
    fn check_fit(mode: f64, scale: f64, mut draw: impl FnMut(&mut ChaCha8Rng) -> usize) {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let sizes = Vec::from_iter((0..DRAWS).map(|_| draw(&mut rng)));

        for size in 0..500 {
            let expected = (-(-(size as f64 + 0.5 - mode) / scale).exp()).exp();
            let seen = sizes.iter().filter(|&&it| it <= size).count() as f64 / DRAWS as f64;
            assert!(
                (seen - expected).abs() < 1.63 / (DRAWS as f64).sqrt(),
                "at {size}"
            );
        }
    }

    #[test]
    fn sizes_follow_the_papers_distributions() {
        check_fit(41.0, 6.0, client_size);
        check_fit(55.5, 24.0, |rng| server_size(5, rng.sample(OpenClosed01)));
        check_fit(97.5, 54.0, |rng| server_size(15, rng.sample(OpenClosed01)));
    }
}
