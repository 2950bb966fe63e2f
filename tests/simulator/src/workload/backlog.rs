//! A stream that outgrows the memory for its sealed blocks.

use quorate_checker::Call;

use super::{Source, or_read, strings};
use crate::request::Request;

const KEY: &str = "{1}backlog";
/// Three of these entries seal a block.
const ADD: &str = concat!(
    "redis.call('XADD',KEYS[1],'*','load',string.rep('x',19000));",
    "return(redis.call('XLEN',KEYS[1]))",
);
const COUNT_WHOLE_ENTRIES: &str = concat!(
    "local\tn,load=0,string.rep('x',19000);",
    "for\t_,entry\tin\tipairs(redis.call('XRANGE',KEYS[1],'-','+'))do\t",
    "if\tentry[2][2]==load\tthen\tn=n+1\tend\tend;return\tn>0\tand\ttostring(n)",
);

/// To the checker, the stream is a counter of its entries.
pub(super) fn entries(source: &mut Source) -> Vec<Request> {
    if !source.has_backlog {
        return strings::counter(source);
    }
    let [add, count] = [ADD, COUNT_WHOLE_ENTRIES].map(|script| format!("EVAL {script} 1 {KEY}"));
    vec![or_read(Request::unchecked(KEY, &add, &count).doing(Call::Increment(1)))]
}
