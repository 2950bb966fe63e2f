//! The area of a search, and the cells that cover it.

use std::ops::Range;

use super::Unit;
use super::grid::{Cell, EARTH_RADIUS_METRES, FINEST, Point, RADIANS_PER_DEGREE, radians};

/// Half the width of a Mercator map.
const HALF_MAP_METRES: f64 = 20_037_726.37;

/// Steps east and north from the middle cell. Unsorted results come in this order, as in Redis.
const NEIGHBOURHOOD: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Circle { radius: f64 },
    Rectangle { width: f64, height: f64 },
}

#[derive(Clone, Copy)]
pub(super) struct Area {
    pub centre: Point,
    pub shape: Shape,
    pub unit: Unit,
}

impl Area {
    /// How far a point is from the centre, if it is inside.
    pub fn metres_to(self, point: Point) -> Option<f64> {
        let (reach_east, reach_north) = self.reach_metres();
        match self.shape {
            Shape::Circle { .. } => {
                Some(self.centre.metres_to(point)).filter(|&it| it <= reach_east)
            }
            Shape::Rectangle { .. } => {
                let abreast = Point { longitude: self.centre.longitude, ..point };
                let is_inside = point.metres_to_latitude(self.centre.latitude) <= reach_north
                    && point.metres_to(abreast) <= reach_east;
                is_inside.then(|| self.centre.metres_to(point))
            }
        }
    }

    /// The centre's cell, and those of its neighbours that the area reaches into.
    pub fn cells(self) -> Vec<Cell> {
        let (longitudes, latitudes) = self.extent();
        let mut depth = self.likely_depth();
        let guess = Cell::around(self.centre, depth);
        let falls_short = guess.moved(0, 1).latitudes().end < latitudes.end
            || guess.moved(0, -1).latitudes().start > latitudes.start
            || guess.moved(1, 0).longitudes().end < longitudes.end
            || guess.moved(-1, 0).longitudes().start > longitudes.start;
        depth -= u32::from(falls_short && depth > 1);

        let middle = Cell::around(self.centre, depth);
        let stops_inside = |step: i32, cell: Range<f64>, area: &Range<f64>| {
            depth > 1
                && ((step < 0 && cell.start < area.start) || (step > 0 && cell.end > area.end))
        };
        let mut cells: Vec<_> = NEIGHBOURHOOD
            .into_iter()
            .filter(|&(east, _)| !stops_inside(east, middle.longitudes(), &longitudes))
            .filter(|&(_, north)| !stops_inside(north, middle.latitudes(), &latitudes))
            .map(|(east, north)| middle.moved(east, north))
            .collect();
        // On the coarsest grid, opposite steps lead to one cell.
        cells.dedup();
        cells
    }

    /// How far it reaches from the centre to the east, and to the north.
    fn reach_metres(self) -> (f64, f64) {
        let (east, north) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Rectangle { width, height } => (width / 2.0, height / 2.0),
        };
        (east * self.unit.metres, north * self.unit.metres)
    }

    /// The longitudes and the latitudes that it spans. It is widest towards the pole.
    fn extent(self) -> (Range<f64>, Range<f64>) {
        let (Point { longitude, latitude }, (east, north)) = (self.centre, self.reach_metres());
        let tall = north / EARTH_RADIUS_METRES / RADIANS_PER_DEGREE;
        let poleward = if latitude < 0.0 { latitude - tall } else { latitude + tall };
        let wide = east / EARTH_RADIUS_METRES / radians(poleward).cos() / RADIANS_PER_DEGREE;
        (longitude - wide..longitude + wide, latitude - tall..latitude + tall)
    }

    /// The depth of a grid whose cells are somewhat wider than the area's reach.
    fn likely_depth(self) -> u32 {
        let farthest = self.unit.metres
            * match self.shape {
                Shape::Circle { radius } => radius,
                Shape::Rectangle { width, height } => {
                    ((width / 2.0).powi(2) + (height / 2.0).powi(2)).sqrt()
                }
            };
        let doubled = std::iter::successors(Some(farthest), |metres| Some(metres * 2.0));
        let doublings = doubled.take(2 * FINEST as usize).take_while(|&it| it < HALF_MAP_METRES);
        // Cells narrow towards the poles.
        let coarser = [66.0, 80.0].into_iter().filter(|&it| self.centre.latitude.abs() > it);
        (doublings.count().saturating_sub(1 + coarser.count()) as u32).clamp(1, FINEST)
    }
}
