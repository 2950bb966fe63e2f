//! Evens out the groups' weights, by moving slots only from those that have too much.
//!
//! A few slots can outweigh all others. Those *heavy* ones are spread first, and the light ones
//! then fill the groups up to one level.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use quorate_replication::NodeId;
use quorate_storage::GroupId;

/// What the slots' figures add up to after scaling, so that their unit does not matter.
const TOTAL_WEIGHT: u128 = 1 << 30;
/// What an empty slot weighs, so that those are spread too. All of them come to 0.1%.
const EMPTY_WEIGHT: u64 = 64;
/// Groups within one part in this many of their level are left as they are.
const TOLERANCE: u64 = 100;

pub(super) fn weigh(figures: &[u64]) -> Vec<u64> {
    let total: u128 = figures.iter().copied().map(u128::from).sum();
    let weigh = |figure: &u64| match (u128::from(*figure) * TOTAL_WEIGHT).checked_div(total) {
        Some(scaled) => scaled as u64 + EMPTY_WEIGHT,
        None => 1,
    };
    figures.iter().map(weigh).collect()
}

/// Some slots, by their indexes.
#[derive(Clone, Default)]
struct Pile {
    slots: Vec<usize>,
    weight: u64,
}

impl Pile {
    fn push(&mut self, slot: usize, weights: &[u64]) {
        self.slots.push(slot);
        self.weight += weights[slot];
    }

    /// Gives `other` the first slots that together weigh at most `limit`.
    fn give(&mut self, other: &mut Self, mut limit: u64, weights: &[u64]) {
        self.slots.retain(|&slot| {
            let Some(left) = limit.checked_sub(weights[slot]) else { return true };
            (limit, self.weight) = (left, self.weight - weights[slot]);
            other.push(slot, weights);
            false
        });
    }

    /// Puts first the slots whose loss leaves the fewest ranges.
    fn sort_for_giving(&mut self) {
        let mut ranges: Vec<_> = self.slots.chunk_by(|a, b| a + 1 == *b).collect();
        ranges.sort_by_key(|range| range.len());
        self.slots = ranges.into_iter().flat_map(|range| range.iter().rev()).copied().collect();
    }
}

/// Gives each slot's owner among `groups`.
pub(super) fn spread(
    owners: &[GroupId],
    groups: &BTreeMap<GroupId, NodeId>,
    weights: &[u64],
) -> Vec<GroupId> {
    let (ids, total) = (Vec::from_iter(groups.keys().copied()), weights.iter().sum::<u64>());
    let heavy_above = (total / ids.len() as u64 / TOLERANCE).max(2 * total / weights.len() as u64);
    // The last pile of each kind holds the slots that have no group.
    let mut heavy = vec![Pile::default(); ids.len() + 1];
    let mut light = heavy.clone();
    for (slot, owner) in owners.iter().enumerate() {
        let piles = if weights[slot] > heavy_above { &mut heavy } else { &mut light };
        piles[ids.binary_search(owner).unwrap_or(ids.len())].push(slot, weights);
    }
    let (homeless, pool) = (heavy.remove(ids.len()), light.remove(ids.len()));
    spread_heavy(&mut heavy, homeless, total / ids.len() as u64, weights);
    fill(&mut light, pool, &heavy, weights);

    let mut owners = owners.to_vec();
    for (pile, id) in heavy.iter().zip(&ids).chain(light.iter().zip(&ids)) {
        pile.slots.iter().for_each(|slot| owners[*slot] = *id);
    }
    owners
}

fn lightest(piles: &[Pile], extra: impl Fn(usize) -> u64) -> usize {
    (0..piles.len()).min_by_key(|at| piles[*at].weight + extra(*at)).expect("there is a group")
}

fn spread_heavy(piles: &mut [Pile], mut homeless: Pile, share: u64, weights: &[u64]) {
    homeless.slots.sort_by_key(|slot| Reverse(weights[*slot]));
    for slot in homeless.slots {
        piles[lightest(piles, |_| 0)].push(slot, weights);
    }
    // Each move brings two piles closer, so this ends.
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for from in 0..piles.len() {
            if piles[from].weight <= share + share / TOLERANCE {
                continue;
            }
            let to = lightest(piles, |_| 0);
            let (gap, slots) = (piles[from].weight - piles[to].weight, &piles[from].slots);
            let helpful = (0..slots.len()).filter(|at| weights[slots[*at]] < gap);
            if let Some(at) = helpful.min_by_key(|at| weights[slots[*at]].abs_diff(gap / 2)) {
                let slot = piles[from].slots.swap_remove(at);
                piles[from].weight -= weights[slot];
                piles[to].push(slot, weights);
                has_moved = true;
            }
        }
    }
}

fn fill(light: &mut [Pile], mut pool: Pile, heavy: &[Pile], weights: &[u64]) {
    let quotas = quotas(light, pool.weight, heavy);
    let is_near = |((pile, heavy), quota): ((&Pile, &Pile), &u64)| {
        pile.weight.abs_diff(*quota) <= (quota + heavy.weight) / TOLERANCE
    };
    if pool.slots.is_empty() && light.iter().zip(heavy).zip(&quotas).all(is_near) {
        return;
    }
    for (pile, quota) in light.iter_mut().zip(&quotas) {
        pile.sort_for_giving();
        pile.give(&mut pool, pile.weight.saturating_sub(*quota), weights);
    }
    pool.slots.sort_unstable();
    for (pile, quota) in light.iter_mut().zip(&quotas) {
        pool.give(pile, quota.saturating_sub(pile.weight), weights);
    }
    for slot in pool.slots {
        light[lightest(light, |at| heavy[at].weight)].push(slot, weights);
    }
}

/// The weight of light slots that brings each group to the common level.
fn quotas(light: &[Pile], pooled: u64, heavy: &[Pile]) -> Vec<u64> {
    let mut below: Vec<_> = (0..light.len()).collect();
    below.sort_by_key(|at| heavy[*at].weight);
    let mut total = pooled + light.iter().chain(heavy).map(|pile| pile.weight).sum::<u64>();
    while let count = below.len() as u64
        && let Some(above) = below.pop_if(|at| heavy[*at].weight > total / count)
    {
        total -= heavy[above].weight;
    }
    // What does not divide stays with the groups that have most.
    below.sort_by_key(|at| Reverse(light[*at].weight + heavy[*at].weight));
    let (count, mut quotas) = (below.len() as u64, vec![0; light.len()]);
    for (rank, at) in (0..).zip(below) {
        quotas[at] = total / count + u64::from(rank < total % count) - heavy[at].weight;
    }
    quotas
}
