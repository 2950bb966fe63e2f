//! One key as a queue of unique elements, which needs rules and no search.
//!
//! A pop gives only what was pushed, and only once. It passes over no element that was surely ahead.
//! Each pop of unknown outcome may account for one element. A loss shows once a later pop passes it,
//! so a history should end by emptying the queue. The order within a pipeline is not checked.

use std::collections::BTreeMap;

use crate::{Call, Operation, Outcome, Reason, Reply};

/// `operations` are those of one key, in the order in which they started.
pub(crate) fn check(operations: &[&Operation]) -> Result<(), Reason> {
    let (mut pushes, mut taken_from) = (BTreeMap::new(), BTreeMap::new());
    let (mut pops, mut unknown_pops) = (Vec::new(), Vec::new());
    for (index, operation) in operations.iter().enumerate() {
        match (&operation.call, &operation.outcome) {
            (_, Outcome::NotApplied) => {}
            (Call::Push(element), _) => _ = pushes.insert(element, *operation),
            (_, Outcome::Unknown) => unknown_pops.push(operation.started),
            (_, Outcome::Returned { at, reply }) => {
                if let Reply::Value(element) = reply
                    && taken_from.insert(element, operation.started).is_some()
                {
                    return Err(Reason::NotLinearizable { stuck_at: index });
                }
                pops.push((index, *at, reply));
            }
        }
    }

    for (index, at, reply) in pops {
        let stuck = Reason::NotLinearizable { stuck_at: index };
        // Whatever was acknowledged before this time must have left the queue first.
        let horizon = match reply {
            Reply::Nil => operations[index].started,
            Reply::Value(element) => {
                pushes.get(element).filter(|push| push.started <= at).ok_or(stuck)?.started
            }
            Reply::Ok | Reply::Integer(_) => return Err(stuck),
        };
        let passed = pushes.iter().filter(|(element, push)| {
            matches!(push.outcome, Outcome::Returned { at, .. } if at < horizon)
                && taken_from.get(*element).is_none_or(|from| *from > at)
        });
        if passed.count() > unknown_pops.partition_point(|started| *started <= at) {
            return Err(stuck);
        }
    }
    Ok(())
}
