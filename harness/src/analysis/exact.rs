//! Exact bounds for things that are counted. They hold when every trial gave the same, where Student's collapse.

use statrs::distribution::{Beta, Binomial, ContinuousCDF, DiscreteCDF, Gamma, Hypergeometric};

use super::stats::Interval;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    /// Each of `exposure` outcomes is true or false.
    Binomial,
    /// Events in `exposure` trials.
    Poisson,
}

/// What one run saw.
#[derive(Clone, Copy, Debug)]
pub struct Events {
    pub count: f64,
    pub exposure: f64,
}

impl Events {
    fn rate(self) -> f64 {
        self.count / self.exposure
    }

    fn times(self, factor: f64) -> Self {
        Self {
            count: self.count * factor,
            exposure: self.exposure * factor,
        }
    }

    /// Each end has this one-sided confidence: Clopper and Pearson's for a share, Garwood's for a rate.
    fn bounds(self, model: Model, confidence: f64) -> Interval {
        let Self { count, exposure } = self;
        // Where a distribution has no such parameters, the bound is the end of the possible range.
        let beta = |a, b, share| Beta::new(a, b).ok().map(|it| it.inverse_cdf(share));
        let gamma = |shape, share| {
            Gamma::new(shape, 1.0)
                .ok()
                .map(|it| it.inverse_cdf(share) / exposure)
        };

        match model {
            Model::Binomial => Interval {
                low: beta(count, exposure - count + 1.0, 1.0 - confidence).unwrap_or(0.0),
                high: beta(count + 1.0, exposure - count, confidence).unwrap_or(1.0),
            },
            Model::Poisson => Interval {
                low: gamma(count, 1.0 - confidence).unwrap_or(0.0),
                high: gamma(count + 1.0, confidence).unwrap_or(f64::INFINITY),
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CountedChange {
    pub model: Model,
    pub base: Events,
    pub new: Events,
}

impl CountedChange {
    /// With so many events the trials' own spread says all, and these distributions are slow to work out.
    pub fn is_needed(self) -> bool {
        const PLENTY: f64 = 10_000.0;

        let rarer = |side: Events| match self.model {
            Model::Binomial => side.count.min(side.exposure - side.count),
            Model::Poisson => side.count,
        };
        rarer(self.base).max(rarer(self.new)) < PLENTY
    }

    /// The same rates, from this many times the trials.
    pub fn times(self, factor: f64) -> Self {
        Self {
            base: self.base.times(factor),
            new: self.new.times(factor),
            ..self
        }
    }

    /// Of the new rate less the base's. The two runs' own bounds are joined by squaring and adding, as Newcombe does.
    pub fn bounds(self, confidence: f64) -> Interval {
        let (base, new) = (self.base.rate(), self.new.rate());
        let base_bounds = self.base.bounds(self.model, confidence);
        let new_bounds = self.new.bounds(self.model, confidence);

        Interval {
            low: new - base - (new - new_bounds.low).hypot(base_bounds.high - base),
            high: new - base + (new_bounds.high - new).hypot(base - base_bounds.low),
        }
    }

    pub fn reversed(self) -> Self {
        Self {
            base: self.new,
            new: self.base,
            ..self
        }
    }

    /// The chance that the new run would get at least its share of all the events, were the rates equal. For shares
    /// this is Fisher's exact test.
    pub fn chance_of_rise(self) -> f64 {
        let whole = |number: f64| number.round() as u64;
        let all_events = whole(self.base.count) + whole(self.new.count);
        let Some(fewer) = whole(self.new.count).checked_sub(1) else {
            return 1.0;
        };

        let chance = match self.model {
            Model::Binomial => {
                let outcomes = whole(self.base.exposure) + whole(self.new.exposure);
                let draws = Hypergeometric::new(outcomes, all_events, whole(self.new.exposure));
                draws.ok().map(|it| it.sf(fewer))
            }
            Model::Poisson => {
                let share = self.new.exposure / (self.base.exposure + self.new.exposure);
                Binomial::new(share, all_events).ok().map(|it| it.sf(fewer))
            }
        };
        chance.unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(count: f64, exposure: f64) -> Events {
        Events { count, exposure }
    }

    fn assert_near(got: f64, expected: f64) {
        assert!(
            (got / expected - 1.0).abs() < 1e-4,
            "{got} is not {expected}"
        );
    }

    #[test]
    fn none_seen_gives_the_closed_forms() {
        let none = events(0.0, 10.0);
        assert_near(
            none.bounds(Model::Binomial, 0.95).high,
            1.0 - 0.05_f64.powf(0.1),
        );
        assert_near(
            none.bounds(Model::Poisson, 0.95).high,
            -0.05_f64.ln() / 10.0,
        );
        assert_near(
            events(10.0, 10.0).bounds(Model::Binomial, 0.95).low,
            0.05_f64.powf(0.1),
        );
    }

    /// The expected values are SciPy's: `beta.ppf`, `chi2.ppf`, `fisher_exact` and `binomtest`.
    #[test]
    fn agrees_with_scipy() {
        let share = events(3.0, 30.0).bounds(Model::Binomial, 0.95);
        assert_near(share.low, 0.0278155);
        assert_near(share.high, 0.238598);

        let share = events(9000.0, 2_000_000.0).bounds(Model::Binomial, 0.95);
        assert_near(share.low, 0.00442243);
        assert_near(share.high, 0.00457863);

        let rate = events(4.0, 10.0).bounds(Model::Poisson, 0.95);
        assert_near(rate.low, 0.136632);
        assert_near(rate.high, 0.915352);

        let rate = events(9000.0, 3.0).bounds(Model::Poisson, 0.95);
        assert_near(rate.low, 2948.18);
        assert_near(rate.high, 3052.54);

        let rise = |model, base, new| CountedChange { model, base, new }.chance_of_rise();
        assert_near(
            rise(Model::Binomial, events(1.0, 30.0), events(9.0, 25.0)),
            0.00220721,
        );
        assert_near(
            rise(
                Model::Binomial,
                events(99_900.0, 1e5),
                events(99_940.0, 1e5),
            ),
            0.000972819,
        );
        assert_near(
            rise(Model::Poisson, events(2.0, 10.0), events(7.0, 5.0)),
            0.00828126,
        );
    }
}
