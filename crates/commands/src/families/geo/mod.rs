//! Positions on the globe, kept as the scores of a sorted set.

mod area;
mod grid;
mod position;
mod query;
mod search;

use self::grid::Point;
use super::prelude::*;
use super::sorted_set::score;
use crate::args::Keyword;
use crate::double;
use crate::error::GeoError;

pub(super) const FILES: &[&[Command]] = &[position::COMMANDS, search::COMMANDS];

/// Parses `longitude latitude`.
fn point(args: &mut Args) -> Result<Point, CommandError> {
    let point = Point { longitude: score(args.bytes()?)?, latitude: score(args.bytes()?)? };
    if point.is_on_the_map() {
        return Ok(point);
    }
    Err(GeoError::OffTheMap(format!("{:.6},{:.6}", point.longitude, point.latitude).into()).into())
}

fn reply_point(point: Point, reply: &mut Reply) {
    reply.array(2);
    double::reply(point.longitude, reply);
    double::reply(point.latitude, reply);
}

/// A unit of length.
#[derive(Clone, Copy)]
struct Unit {
    metres: f64,
}

impl Unit {
    const METRE: Self = Self { metres: 1.0 };

    fn parse(word: &[u8]) -> Result<Self, GeoError> {
        let metres = match Keyword::new(word).upper() {
            b"M" => 1.0,
            b"KM" => 1000.0,
            b"FT" => 0.3048,
            b"MI" => 1609.34,
            _ => return Err(GeoError::UnknownUnit),
        };
        Ok(Self { metres })
    }

    /// Replies with a distance in this unit, to four decimals.
    fn reply(self, metres: f64, reply: &mut Reply) {
        let scaled = (metres / self.metres * 1e4).round_ties_even() as u64;
        reply.bulk(format!("{}.{:04}", scaled / 10_000, scaled % 10_000));
    }
}
