//! The `repeat` key.

use serde::Deserialize;
use serde_json::Value;

use super::MAX_TRIALS;
use crate::units::{text_of, written_as};

const USUAL: u32 = 3;
/// One trial has no spread to judge by.
const LEAST_TO_COMPARE: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Repeat {
    Times(u32),
    UntilDecided { min: u32, max: u32 },
}
written_as!(Repeat, {
    "type": ["integer", "object"],
    "properties": { "min": { "type": "integer" }, "max": { "type": "integer" } },
    "additionalProperties": false
});

impl Default for Repeat {
    fn default() -> Self {
        Self::Times(USUAL)
    }
}

impl Repeat {
    pub fn most(self) -> u32 {
        match self {
            Self::Times(count) | Self::UntilDecided { max: count, .. } => count,
        }
    }
}

impl TryFrom<Value> for Repeat {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Object(keys) = &value else {
            return count(&value).map(Self::Times);
        };
        if let Some(odd) = keys
            .keys()
            .find(|key| !["min", "max"].contains(&key.as_str()))
        {
            return Err(format!("unknown key `{odd}`; expected `min` and `max`"));
        }

        let max = count(keys.get("max").ok_or("`max` is missing; add it")?)?;
        let min = keys.get("min").map_or(Ok(USUAL.min(max)), count)?;
        if min > max {
            Err("`min` is above `max`; swap them".into())
        } else if min < LEAST_TO_COMPARE {
            Err(format!(
                "nothing can be decided on fewer than {LEAST_TO_COMPARE} repeats; raise `min`"
            ))
        } else {
            Ok(Self::UntilDecided { min, max })
        }
    }
}

fn count(value: &Value) -> Result<u32, String> {
    let text = text_of(value);
    let count = text.trim().parse().ok();
    count
        .filter(|&count| (1..=MAX_TRIALS as u32).contains(&count))
        .ok_or_else(|| format!("repeat 1 to {MAX_TRIALS} times, not `{text}`"))
}
