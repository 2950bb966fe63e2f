//! Points, the distances between them, and the grid that turns them into scores.
//!
//! A score has 52 bits, which halve the map by longitude and by latitude in turn. So each cell of a
//! coarser grid is one range of scores. Clients compare digits with Redis's, and the order of the
//! arithmetic here decides the last of them.

use std::ops::Range;

pub(super) const EARTH_RADIUS_METRES: f64 = 6_372_797.560_856;
/// How often the finest grid halves each axis.
pub(super) const FINEST: u32 = 26;
pub(super) const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;

const LONGITUDE: Axis = Axis { limit: 180.0 };
/// As far as a square Mercator map reaches.
const LATITUDE: Axis = Axis { limit: 85.051_128_78 };
const POLE_TO_POLE: Axis = Axis { limit: 90.0 };

/// In degrees.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_the_map(self) -> bool {
        self.longitude.abs() <= LONGITUDE.limit && self.latitude.abs() <= LATITUDE.limit
    }

    /// The middle of the cell that a score names. Any score names one.
    pub fn of_score(score: f64) -> Self {
        let bits = match score {
            ..0.0 => score as i64 as u64,
            _ if score < u64::MAX as f64 => score as u64,
            _ => 0,
        };
        let cell = Cell { column: even_bits(bits >> 1), row: even_bits(bits), depth: FINEST };
        Self {
            longitude: LONGITUDE.middle(cell.longitudes()),
            latitude: LATITUDE.middle(cell.latitudes()),
        }
    }

    pub fn score(self) -> f64 {
        Cell::around(self, FINEST).bits() as f64
    }

    /// The standard geohash, whose last letter lies beyond a score's precision.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = POLE_TO_POLE.index(self.latitude, FINEST);
        let bits = Cell { row, ..Cell::around(self, FINEST) }.bits();
        std::array::from_fn(|at| match at {
            ..10 => LETTERS[(bits >> (47 - 5 * at)) as usize % LETTERS.len()],
            _ => LETTERS[0],
        })
    }

    /// The length of the great circle, by the haversine formula.
    pub fn metres_to(self, other: Self) -> f64 {
        let half_sine = |from: f64, to: f64| ((radians(to) - radians(from)) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.metres_to_latitude(other.latitude);
        }
        let along = half_sine(self.latitude, other.latitude);
        let narrowing = radians(self.latitude).cos() * radians(other.latitude).cos();
        let haversine = along * along + narrowing * across * across;
        2.0 * EARTH_RADIUS_METRES * haversine.sqrt().min(1.0).asin()
    }

    pub fn metres_to_latitude(self, latitude: f64) -> f64 {
        EARTH_RADIUS_METRES * (radians(latitude) - radians(self.latitude)).abs()
    }
}

pub(super) fn radians(degrees: f64) -> f64 {
    degrees * RADIANS_PER_DEGREE
}

/// The degrees from `-limit` to `limit`.
#[derive(Clone, Copy)]
struct Axis {
    limit: f64,
}

impl Axis {
    fn index(self, degrees: f64, depth: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1 << depth)) as u32
    }

    fn span(self, index: u32, depth: u32) -> Range<f64> {
        let edge =
            |index| f64::from(index) / f64::from(1 << depth) * (2.0 * self.limit) - self.limit;
        edge(index)..edge(index.wrapping_add(1))
    }

    fn middle(self, span: Range<f64>) -> f64 {
        ((span.start + span.end) / 2.0).clamp(-self.limit, self.limit)
    }
}

/// A cell of the grid that halves each axis `depth` times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell {
    column: u32,
    row: u32,
    depth: u32,
}

impl Cell {
    pub fn around(point: Point, depth: u32) -> Self {
        let column = LONGITUDE.index(point.longitude, depth);
        Self { column, row: LATITUDE.index(point.latitude, depth), depth }
    }

    /// The cell so many steps east and north. Both axes wrap around.
    pub fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.depth),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    pub fn longitudes(self) -> Range<f64> {
        LONGITUDE.span(self.column, self.depth)
    }

    pub fn latitudes(self) -> Range<f64> {
        LATITUDE.span(self.row, self.depth)
    }

    /// The scores of the points in it.
    pub fn scores(self) -> Range<f64> {
        let first_score = |bits: u64| (bits << (2 * (FINEST - self.depth))) as f64;
        first_score(self.bits())..first_score(self.bits() + 1)
    }

    fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }
}

/// Alternate runs of 1, 2, 4, 8, 16 and 32 ones and zeros.
const RUNS: [u64; 6] = [
    u64::MAX / 0b11,
    u64::MAX / 0b101,
    u64::MAX / 0x11,
    u64::MAX / 0x101,
    u64::MAX / 0x1_0001,
    u64::MAX / 0x1_0000_0001,
];

/// Puts a zero above each bit.
fn spread(index: u32) -> u64 {
    (0..5).rev().fold(index.into(), |bits, level| (bits | bits << (1 << level)) & RUNS[level])
}

/// The reverse of [`spread`].
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, level| (bits | bits >> (1 << level)) & RUNS[level + 1])
        as u32
}
