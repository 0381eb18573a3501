//! A sentence or two of a finding, with the figures that it cites.

use serde::Serialize;

use crate::analysis::Summary;
use crate::analysis::quantity::{Of, Quantity};
use crate::text::capitalised;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Better,
    Worse,
    Neutral,
    /// It says what cannot be known from this run.
    Doubt,
}

#[derive(Clone, Debug, Serialize)]
pub struct Statement {
    pub text: String,
    pub tone: Tone,
    /// Whether it answers the run's main question.
    pub is_answer: bool,
    /// The means that it rests on, in order.
    pub cites: Vec<Citation>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Citation {
    /// Its place among the summary's combinations.
    pub combination: usize,
    pub of: Of,
    pub metric: String,
    pub mean: f64,
}

impl Statement {
    pub fn plain(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            tone: Tone::Neutral,
            is_answer: false,
            cites: Vec::new(),
        }
    }

    pub fn as_answer(self) -> Self {
        Self {
            is_answer: true,
            ..self
        }
    }
}

/// A statement that is being written. Every mean goes through it, so that none is left uncited.
pub struct Draft<'a> {
    summary: &'a Summary,
    statement: Statement,
}

impl<'a> Draft<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        Self {
            summary,
            statement: Statement::plain(""),
        }
    }

    /// Goes on with laglab's own words, with a capital if they begin a sentence.
    pub fn write(&mut self, words: impl AsRef<str>) {
        let text = &mut self.statement.text;
        match text.is_empty() || text.ends_with(". ") {
            true => *text += &capitalised(words.as_ref()),
            false => *text += words.as_ref(),
        }
    }

    /// Goes on with words that begin with a name, which keeps its letter case.
    pub fn write_named(&mut self, words: impl AsRef<str>) {
        self.statement.text += words.as_ref();
    }

    /// Goes on with a quantity's name.
    pub fn write_name_of(&mut self, quantity: &Quantity) {
        match quantity.is_own {
            true => self.write_named(quantity.name()),
            false => self.write(format!("the {}", quantity.name())),
        }
    }

    /// The text of a mean. If only some trials have the figure, it says how many.
    pub fn cite(&mut self, quantity: &Quantity, combination: usize) -> String {
        let group = &self.summary.combinations[combination];
        let Some(estimate) = quantity.estimate(group) else {
            return "not measured".into();
        };
        self.statement.cites.push(Citation {
            combination,
            of: quantity.of.clone(),
            metric: quantity.metric.clone(),
            mean: estimate.mean,
        });

        let shown = quantity.show(estimate.mean);
        match estimate.n < group.valid {
            true => format!("{shown} (in {} of {} trials)", estimate.n, group.valid),
            false => shown,
        }
    }

    pub fn finish(self, tone: Tone) -> Statement {
        Statement {
            text: self.statement.text.trim_end().into(),
            tone,
            ..self.statement
        }
    }
}

/// What goes before an item, in a list of `count`: nothing, a comma or `and`.
pub fn separator(place: usize, count: usize) -> &'static str {
    match place {
        0 => "",
        _ if place + 1 == count => " and ",
        _ => ", ",
    }
}

/// As `a, b and c`.
pub fn joined(items: &[String]) -> String {
    let item = |(place, item)| format!("{}{item}", separator(place, items.len()));
    items.iter().enumerate().map(item).collect()
}
