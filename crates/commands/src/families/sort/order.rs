//! Which elements `SORT` gives, and in what order.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;

use quorate_keyspace::{Kind, ValueRef};
use quorate_types::list::{Item, List};
use quorate_types::set::Set;
use quorate_types::sorted_set::SortedSet;

use super::Options;
use super::pattern::Pattern;
use super::texts::{Span, Texts};
use crate::error::ListError;
use crate::families::prelude::*;
use crate::{Budget, double};

/// Copies of the elements of a list, a set or a sorted set.
#[derive(Default)]
pub(super) struct Elements {
    pub texts: Texts,
    pub spans: Vec<Span>,
}

impl Elements {
    /// Those of `key` that `options` asks for, in order.
    pub fn pick(
        view: &mut View,
        key: &[u8],
        options: &Options,
        budget: &mut Budget,
    ) -> Result<Self, CommandError> {
        let mut elements = Self::default();
        let Some(value) = view.get(key).map(|item| item.value) else { return Ok(elements) };
        let len = len_of(value)?;
        let window = options.window(len);
        if options.keeps_order && value.kind() != Kind::Set {
            elements.copy(value, window, options.is_descending, budget)?;
            return Ok(elements);
        }
        elements.copy(value, 0..len, false, budget)?;
        // A set has no order to keep. Its members' texts give one that every replica agrees on.
        let by = options.by.filter(|_| !options.keeps_order);
        let sorting = Sorting { window, is_descending: options.is_descending };
        let (texts, spans) = (&elements.texts, std::mem::take(&mut elements.spans));
        elements.spans = match by {
            _ if !options.is_alphabetic && !options.keeps_order => {
                let rows = weigh_as_numbers(view, by, texts, spans, budget)?;
                sorting.run(rows, |(weight, span), (other_weight, other)| {
                    weight.total_cmp(other_weight).then_with(|| texts[span].cmp(&texts[other]))
                })
            }
            Some(by) => {
                let mut weights = Texts::default();
                let rows = weigh_as_texts(view, by, texts, spans, &mut weights, budget)?;
                let text = |row: &(Option<Span>, Span)| row.0.as_ref().map(|span| &weights[span]);
                sorting.run(rows, |row, other| text(row).cmp(&text(other)))
            }
            None => {
                let rows = spans.into_iter().map(|span| ((), span)).collect();
                sorting.run(rows, |((), span), ((), other)| texts[span].cmp(&texts[other]))
            }
        };
        Ok(elements)
    }

    /// Adds the elements at `ranks`, which count from the back if `is_reversed`. A set gives all.
    fn copy(
        &mut self,
        value: ValueRef,
        ranks: Range<usize>,
        is_reversed: bool,
        budget: &mut Budget,
    ) -> Outcome {
        budget.spend(ranks.len())?;
        self.spans.reserve_exact(ranks.len());
        let mut add = |[start, end]: [&[u8]; 2]| {
            self.spans.push(self.texts.add(start.len() + end.len(), [start, end], budget)?);
            Ok(())
        };
        let len = len_of(value)?;
        let ranks = if is_reversed { len - ranks.end..len - ranks.start } else { ranks };
        if let Ok(list) = value.collection::<List>() {
            let (mut items, add) = (list.range(ranks), |item: Item| item.with_runs(&mut add));
            if is_reversed { items.rev().try_for_each(add) } else { items.try_for_each(add) }
        } else if let Ok(set) = value.collection::<Set>() {
            set.iter().try_for_each(|member| add([&member, &[]]))
        } else {
            let mut entries = value.collection::<SortedSet>()?.range(ranks, is_reversed);
            entries.try_for_each(|entry| add([&entry.member.text(), &[]]))
        }
    }
}

fn len_of(value: ValueRef) -> Result<usize, CommandError> {
    Ok(match value.kind() {
        Kind::List => value.collection::<List>()?.len(),
        Kind::Set => value.collection::<Set>()?.len(),
        _ => value.collection::<SortedSet>()?.len(),
    })
}

/// A missing weight is zero.
fn weigh_as_numbers(
    view: &mut View,
    by: Option<Pattern>,
    texts: &Texts,
    spans: Vec<Span>,
    budget: &mut Budget,
) -> Result<Vec<(f64, Span)>, CommandError> {
    let (by, mut fetched) = (by.unwrap_or(Pattern::Element), Texts::default());
    let weigh = |span: Span| {
        fetched.clear();
        let weight = match by.fetch(view, &texts[&span], &mut fetched, budget)? {
            Some(text) => double::parse(&fetched[&text]).ok_or(ListError::WeightNotAFloat)?,
            None => 0.0,
        };
        // Adding zero makes the two zeros one.
        Ok((weight + 0.0, span))
    };
    spans.into_iter().map(weigh).collect()
}

/// Equal elements share one copy of their weight.
fn weigh_as_texts(
    view: &mut View,
    by: Pattern,
    texts: &Texts,
    spans: Vec<Span>,
    weights: &mut Texts,
    budget: &mut Budget,
) -> Result<Vec<(Option<Span>, Span)>, CommandError> {
    let mut known = HashMap::new();
    let weigh = |span: Span| {
        let element = &texts[&span];
        if !known.contains_key(element) {
            known.insert(element, by.fetch(view, element, weights, budget)?);
        }
        Ok((known[element].clone(), span))
    };
    spans.into_iter().map(weigh).collect()
}

struct Sorting {
    window: Range<usize>,
    is_descending: bool,
}

impl Sorting {
    /// Sorts only what the window shows. Ties stay in the order in which they were copied.
    fn run<W>(
        self,
        mut rows: Vec<(W, Span)>,
        compare: impl Fn(&(W, Span), &(W, Span)) -> Ordering,
    ) -> Vec<Span> {
        let compare = |row: &(W, Span), other: &(W, Span)| {
            let order = if self.is_descending { compare(other, row) } else { compare(row, other) };
            order.then_with(|| (row.1.start, row.1.end).cmp(&(other.1.start, other.1.end)))
        };
        if self.window.end < rows.len() {
            rows.select_nth_unstable_by(self.window.end, compare);
            rows.truncate(self.window.end);
        }
        if (1..rows.len()).contains(&self.window.start) {
            rows.select_nth_unstable_by(self.window.start, compare);
        }
        rows[self.window.start..].sort_unstable_by(compare);
        rows.drain(self.window.start..).map(|(_, span)| span).collect()
    }
}
