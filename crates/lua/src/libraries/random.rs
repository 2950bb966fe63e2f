//! `math.random`. A seed gives the same numbers as in Redis, and lasts for one run.

use mlua::{Lua, Result, Table};

use crate::arguments::{Arguments, define};
use crate::failure::raise;
use crate::state::State;

/// The generator that POSIX defines for `lrand48`.
pub(crate) struct Generator(u64);

impl Generator {
    fn new(seed: i32) -> Self {
        Self(u64::from(seed as u32) << 16 | 0x330E)
    }

    /// At least 0, and less than 1.
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) % (1 << 48);
        f64::from((self.0 >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
    }
}

pub(super) fn install(lua: &Lua, math: &Table) -> Result<()> {
    define(lua, math, "random", random)?;
    define(lua, math, "randomseed", |args| {
        let generator = Generator::new(args.integer(1)?);
        State::of(args.lua).run.random = Some(generator);
        Ok(())
    })
}

fn random(args: Arguments) -> Result<f64> {
    let unseeded = || Generator::new(fastrand::i32(..));
    let fraction = State::of(args.lua).run.random.get_or_insert_with(unseeded).fraction();
    let (least, most) = match args.len() {
        0 => return Ok(fraction),
        1 => (1, args.integer(1)?),
        2 => (args.integer(1)?, args.integer(2)?),
        _ => return Err(raise(args.lua, "wrong number of arguments")),
    };
    if least > most {
        return Err(args.bad(args.len(), "interval is empty"));
    }
    let (least, most) = (f64::from(least), f64::from(most));
    Ok((fraction * (most - least + 1.0)).floor() + least)
}
