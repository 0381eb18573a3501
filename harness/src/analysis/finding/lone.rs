//! What happened in a run that has nothing to compare.

use super::Account;
use super::statement::{Draft, Statement, Tone, separator};
use crate::analysis::quantity::{Of, Quantity};
use crate::analysis::{Group, Summary};
use crate::units::{counted, round};

/// The answer has this many figures, and the details have the rest.
const IN_ANSWER: usize = 3;

pub fn account(summary: &Summary, combination: usize) -> Account {
    let group = &summary.combinations[combination];
    let mut quantities = Quantity::leading(summary);
    quantities.retain(|quantity| quantity.estimate(group).is_some());

    let mut account = Account {
        focus: vec![combination],
        quantity: quantities.first().cloned(),
        ..Account::default()
    };
    if quantities.is_empty() {
        let valid = summary.combinations.iter().map(|it| it.valid).sum();
        account.answer.push(Statement::plain(format!(
            "{} ran validly; the programs gave no figures.",
            counted(valid, "trial")
        )));
        return account;
    }

    let statement = |quantities: &[Quantity]| figures(summary, combination, quantities);
    let mut statements = quantities.chunks(IN_ANSWER).map(statement);
    account.answer.extend(statements.next());
    account.details.extend(statements);

    let ranges = quantities
        .iter()
        .filter_map(|quantity| range_of_hosts(summary, combination, quantity));
    account.answer.extend(ranges.take(1));
    account.sureness = Some(sureness(summary, group, &quantities[0]));
    account
}

fn figures(summary: &Summary, combination: usize, quantities: &[Quantity]) -> Statement {
    let mut draft = Draft::new(summary);
    let name = summary.name_of(combination);
    if !name.is_empty() {
        draft.write(format!("with {name}, "));
    }

    for (place, quantity) in quantities.iter().enumerate() {
        draft.write(separator(place, quantities.len()));
        draft.write_name_of(quantity);
        let value = draft.cite(quantity, combination);
        draft.write(format!(" was {value}"));
    }

    if let Some(tcp) = summary.combinations[combination].show_tcp() {
        draft.write(format!(", with TCP {tcp}"));
    }
    draft.write(".");
    draft.finish(Tone::Neutral)
}

/// A pooled figure can hide the one host that fared badly.
fn range_of_hosts(summary: &Summary, combination: usize, pooled: &Quantity) -> Option<Statement> {
    let group = &summary.combinations[combination];
    let hosts = (pooled.of == Of::All).then(|| pooled.on_each_host(summary))?;
    let means = || {
        let hosts = hosts.iter();
        hosts.filter_map(|host| Some((host, host.estimate(group)?.mean)))
    };
    let lowest = means().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let highest = means().max_by(|a, b| a.1.total_cmp(&b.1))?;
    if round(lowest.1) == round(highest.1) {
        return None;
    }

    let mut draft = Draft::new(summary);
    let [lowest, highest] = [lowest.0, highest.0]
        .map(|host| format!("{} on {}", draft.cite(host, combination), host.subject));
    draft.write_name_of(pooled);
    draft.write(format!(" ranged from {lowest} to {highest}."));
    Some(draft.finish(Tone::Neutral))
}

fn sureness(summary: &Summary, group: &Group, quantity: &Quantity) -> Statement {
    let mut draft = Draft::new(summary);
    let estimate = quantity.estimate(group);
    let Some((estimate, interval)) = estimate.and_then(|it| Some((it, it.interval()?))) else {
        draft.write("That is from one trial, so it has no interval; run more repeats to get one.");
        return draft.finish(Tone::Doubt);
    };

    draft.write(format!(
        "over {}, the 95% interval of ",
        counted(estimate.n, "trial")
    ));
    draft.write_name_of(quantity);
    draft.write(format!(
        " is {} to {}.",
        round(interval.low),
        quantity.show(interval.high)
    ));
    draft.finish(Tone::Neutral)
}
