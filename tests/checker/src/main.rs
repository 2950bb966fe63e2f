//! Checks a history on standard input, which has one operation on each line:
//!
//! ```json
//! {"client":1,"key":"k","call":{"Set":"a"},"started":1,"outcome":"Unknown"}
//! {"client":2,"key":"k","call":"Get","started":2,"outcome":{"Returned":{"at":3,"reply":"Nil"}}}
//! ```

use anyhow::Context;
use quorate_checker::{Operation, check};

fn main() -> anyhow::Result<()> {
    let mut history = Vec::<Operation>::new();
    for (line, number) in std::io::stdin().lines().zip(1..) {
        let operation = serde_json::from_str(&line?);
        history.push(operation.with_context(|| format!("line {number} is not an operation"))?);
    }
    anyhow::ensure!(!history.is_empty(), "the history is empty");
    check(&history)?;
    println!("{} operations are linearizable", history.len());
    Ok(())
}
