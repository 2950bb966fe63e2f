use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

fn terms(nodes: impl IntoIterator<Item = u32>, zones: u32, layout: &Layout) -> Terms {
    let zone = |node: u32| node.checked_rem(zones).map(|zone| zone.to_string());
    Terms {
        nodes: nodes.into_iter().map(|node| (NodeId(node), zone(node))).collect(),
        copies: 3,
        groups: 1,
        next_group: GroupId(layout.groups.keys().last().unwrap().0 + 1),
        weights: vec![0; Slot::COUNT],
    }
}

fn one_node() -> Layout {
    let groups = [CATALOG, GroupId(1)].map(|group| (group, vec![NodeId(1)])).into();
    Layout { groups, owners: vec![GroupId(1); Slot::COUNT] }
}

fn grown(nodes: u32, zones: u32) -> Layout {
    one_node().evened(&terms(1..=nodes, zones, &one_node()))
}

fn led(layout: &Layout, figure: impl Fn(usize) -> u64) -> Vec<u64> {
    let mut led = BTreeMap::new();
    for (group, total) in layout.totals(figure) {
        *led.entry(layout.groups[&group][0]).or_default() += total;
    }
    led.into_values().collect()
}

fn moved_slots(before: &Layout, after: &Layout) -> usize {
    before.owners.iter().zip(&after.owners).filter(|(old, new)| old != new).count()
}

fn copied_replicas(before: &Layout, after: &Layout) -> usize {
    let copied = |(group, old): (_, &Vec<_>)| {
        after.groups.get(group).into_iter().flatten().filter(|it| !old.contains(*it)).count()
    };
    before.groups.iter().filter(|(group, _)| **group != CATALOG).map(copied).sum()
}

/// What holds for any terms.
fn assert_sound(layout: &Layout, terms: &Terms) {
    assert!(layout.owners.iter().all(|it| *it != CATALOG && layout.groups.contains_key(it)));
    let by_zone = |nodes: &mut dyn Iterator<Item = &NodeId>| {
        let mut counts = BTreeMap::<_, usize>::new();
        nodes.for_each(|it| *counts.entry(terms.nodes[it].as_ref().ok_or(*it)).or_default() += 1);
        Vec::from_iter(counts.into_values())
    };
    let zone_sizes = by_zone(&mut terms.nodes.keys());
    for nodes in layout.groups.values() {
        assert_eq!(nodes.len(), terms.copies.min(terms.nodes.len()));
        assert_eq!(BTreeSet::from_iter(nodes).len(), nodes.len());
        let most = by_zone(&mut nodes.iter()).into_iter().max().unwrap();
        let room_below: usize = zone_sizes.iter().map(|size| (most - 1).min(*size)).sum();
        assert!(room_below < nodes.len(), "{nodes:?} could have fewer in one zone");
    }
}

fn assert_even(layout: &Layout, terms: &Terms) {
    assert_sound(layout, terms);
    let (led, share) = (led(layout, |_| 1), Slot::COUNT as f64 / terms.nodes.len() as f64);
    assert_eq!(led.len(), terms.nodes.len());
    assert!(led.iter().all(|it| (*it as f64 - share).abs() <= (0.02 * share).max(1.0)), "{led:?}");

    let mut counts = BTreeMap::<_, usize>::new();
    layout.groups.values().skip(1).flatten().for_each(|it| *counts.entry(it).or_default() += 1);
    let mut by_zone = BTreeMap::<_, BTreeSet<_>>::new();
    for (node, count) in counts {
        by_zone.entry(&terms.nodes[node]).or_default().insert(count);
    }
    for counts in by_zone.values() {
        assert!(counts.last().unwrap() - counts.first().unwrap() <= 1, "{by_zone:?}");
    }
    assert_eq!(&layout.evened(terms), layout, "an even layout is left alone");
}

#[test]
fn one_node_grows_to_three_copies() {
    let layout = grown(3, 0);
    assert_even(&layout, &terms(1..=3, 0, &layout));
    assert_eq!(layout.groups.len(), 4);
    assert_eq!(layout.groups[&GroupId(1)][0], NodeId(1));
}

#[test]
fn growing_and_shrinking_move_only_the_share_of_the_nodes_concerned() {
    let three = grown(3, 0);
    let five = three.evened(&terms(1..=5, 0, &three));
    assert_even(&five, &terms(1..=5, 0, &five));
    assert!(moved_slots(&three, &five) <= Slot::COUNT * 2 / 5 + 1);
    assert_eq!(copied_replicas(&three, &five), 2);

    let four = five.evened(&terms(1..=4, 0, &five));
    assert_even(&four, &terms(1..=4, 0, &four));
    assert_eq!(four.groups.len(), 5);
    assert!(moved_slots(&five, &four) <= Slot::COUNT / 5 + 1);
    assert!(copied_replicas(&five, &four) <= 3);
}

#[test]
fn a_spare_node_takes_the_place_of_a_lost_one_and_no_slot_moves() {
    let before = grown(3, 0);
    let after = before.evened(&terms([1, 2, 4], 0, &before));
    assert_eq!((moved_slots(&before, &after), copied_replicas(&before, &after)), (0, 3));
}

#[test]
fn any_history_of_nodes_coming_and_going_stays_even() {
    for seed in 0..16 {
        let mut rng = Rng::with_seed(seed);
        let (zones, copies, groups) = (rng.u32(0..5), rng.usize(1..=5), rng.usize(1..30));
        let mut layout = one_node();
        for _ in 0..4 {
            let nodes = (1..=rng.u32(1..24)).filter(|node| *node == 1 || rng.u8(..4) > 0);
            let terms =
                Terms { copies, groups, ..terms(nodes.collect::<Vec<_>>(), zones, &layout) };
            println!("seed {seed}: {} nodes", terms.nodes.len());
            layout = layout.evened(&terms);
            assert_even(&layout, &terms);
        }
    }
}

#[test]
fn skewed_weights_are_evened_out() {
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let (before, nodes) = (grown(3, 0), rng.u32(2..9));
        let weigh = |slot: usize| match rng.u32(..400) {
            0 => rng.u64(..100_000),
            _ => rng.u64(..if slot < 3000 { 5000 } else { 100 }),
        };
        let weights = (0..Slot::COUNT).map(weigh).collect();
        let terms = Terms { weights, ..terms(1..=nodes, 0, &before) };
        let after = before.evened(&terms);
        assert_sound(&after, &terms);
        let share = terms.weights.iter().sum::<u64>() / u64::from(nodes);
        let led = led(&after, |slot| terms.weights[slot]);
        assert!(led.iter().all(|it| it.abs_diff(share) <= share / 50), "seed {seed}: {led:?}");
    }
}

#[test]
fn slots_that_outweigh_a_share_get_a_node_each_and_the_rest_is_even() {
    let before = grown(5, 0);
    let mut terms = Terms { weights: vec![1; Slot::COUNT], ..terms(1..=5, 0, &before) };
    terms.weights[..2].fill(1_000_000);
    let mut led = led(&before.evened(&terms), |slot| terms.weights[slot]);
    led.sort_unstable();
    assert_eq!(led[3..], [1_000_000; 2]);
    assert!(led[2] - led[0] <= led[0] / 50, "{led:?}");
}

#[test]
fn a_thousand_nodes_in_five_zones_grow_and_shrink() {
    let start = std::time::Instant::now();
    let thousand = grown(1000, 5);
    println!("1 to 1000 nodes: {:?}", start.elapsed());
    assert_even(&thousand, &terms(1..=1000, 5, &thousand));
    for nodes in [999, 1001, 1100] {
        let terms = terms(1..=nodes, 5, &thousand);
        let after = thousand.evened(&terms);
        assert_even(&after, &terms);
        let (slots, copies) = (moved_slots(&thousand, &after), copied_replicas(&thousand, &after));
        println!("1000 to {nodes} nodes: {slots} slots move, {copies} replicas are copied");
        let difference = nodes.abs_diff(1000) as usize;
        assert!(slots <= 17 * difference && copies <= 4 * difference);
    }
}
