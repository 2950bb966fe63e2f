//! The arguments of a search, in its older and newer forms.

use super::area::{Area, Shape};
use super::position::position;
use super::{Point, Unit, point};
use crate::double;
use crate::error::{GeoError, quote};
use crate::families::prelude::*;
use crate::families::sorted_set::Members;

/// What a command's name decides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `GEORADIUS` and its kin, which begin with a centre and a radius.
    Radius {
        is_from_member: bool,
        may_store: bool,
    },
    Search,
    SearchAndStore,
}

#[derive(Default)]
pub(super) struct Query<'a> {
    centre: Option<Centre>,
    shape: Option<(Shape, Unit)>,
    pub has_distances: bool,
    pub has_scores: bool,
    pub has_points: bool,
    /// `None` leaves the results unsorted.
    pub is_nearest_first: Option<bool>,
    pub count: Option<usize>,
    /// Whether the first `count` that are found will do.
    pub takes_any: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distances: bool,
}

#[derive(Clone, Copy)]
enum Centre {
    Point(Point),
    /// It has no position if the key is missing.
    Member(Option<Point>),
}

impl<'a> Query<'a> {
    /// Parses what follows the key, which holds `set`.
    pub fn parse(
        mut args: Args<'a>,
        form: Form,
        destination: Option<&'a [u8]>,
        set: Members,
    ) -> Result<Self, CommandError> {
        let mut query = Self { destination, ..Self::default() };
        if let Form::Radius { is_from_member, .. } = form {
            query.centre = Some(match is_from_member {
                true => Centre::member(set, args.bytes()?)?,
                false => Centre::Point(point(&mut args)?),
            });
            match query.centre {
                Some(Centre::Member(None)) => _ = args.split_off(2),
                _ => query.shape = Some(circle(&mut args)?),
            }
        }
        while let Some(option) = args.keyword() {
            query.parse_option(option.upper(), &mut args, form, set)?;
        }
        query.check(form, args.request().get(0))?;
        if query.count.is_some() && !query.takes_any {
            query.is_nearest_first.get_or_insert(true);
        }
        Ok(query)
    }

    /// There is none around a member of a missing key.
    pub fn area(&self) -> Option<Area> {
        let (centre, (shape, unit)) = match self.centre? {
            Centre::Point(point) => (point, self.shape?),
            Centre::Member(point) => (point?, self.shape?),
        };
        Some(Area { centre, shape, unit })
    }

    /// How many values follow each member in a reply.
    pub fn details(&self) -> usize {
        [self.has_distances, self.has_scores, self.has_points].into_iter().map(usize::from).sum()
    }

    fn parse_option(
        &mut self,
        option: &[u8],
        args: &mut Args<'a>,
        form: Form,
        set: Members,
    ) -> Outcome {
        match (option, form) {
            (b"WITHDIST", _) => self.has_distances = true,
            (b"WITHHASH", _) => self.has_scores = true,
            (b"WITHCOORD", _) => self.has_points = true,
            (b"ANY", _) => self.takes_any = true,
            (b"ASC" | b"DESC", _) => self.is_nearest_first = Some(option == b"ASC"),
            (b"COUNT", _) => match args.integer()? {
                ..1 => return Err(GeoError::CountNotPositive.into()),
                count => self.count = Some(count as usize),
            },
            (b"STORE" | b"STOREDIST", Form::Radius { may_store: true, .. }) => {
                self.destination = Some(args.bytes()?);
                self.stores_distances = option == b"STOREDIST";
            }
            (b"STOREDIST", Form::SearchAndStore) => self.stores_distances = true,
            (_, Form::Radius { .. }) => return Err(CommandError::Syntax),
            _ => self.parse_area(option, args, set)?,
        }
        Ok(())
    }

    /// An option may be repeated, but not mixed with its rival.
    fn parse_area(&mut self, option: &[u8], args: &mut Args, set: Members) -> Outcome {
        match (option, self.centre, self.shape.map(|(shape, _)| shape), args.len()) {
            (b"FROMMEMBER", None | Some(Centre::Member(_)), _, 1..) => {
                self.centre = Some(Centre::member(set, args.bytes()?)?);
            }
            (b"FROMLONLAT", None | Some(Centre::Point(_)), _, 2..) => {
                self.centre = Some(Centre::Point(point(args)?));
            }
            (b"BYRADIUS", _, None | Some(Shape::Circle { .. }), 2..) => {
                self.shape = Some(circle(args)?);
            }
            (b"BYBOX", _, None | Some(Shape::Rectangle { .. }), 3..) => {
                self.shape = Some(rectangle(args)?);
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(())
    }

    fn check(&self, form: Form, name_as_sent: &[u8]) -> Result<(), GeoError> {
        let is_radius = matches!(form, Form::Radius { .. });
        if self.destination.is_some() && self.details() > 0 {
            let subject = if is_radius { "STORE option in GEORADIUS" } else { "GEOSEARCHSTORE" };
            Err(GeoError::StoreWithDetails(subject))
        } else if self.centre.is_none() {
            Err(GeoError::NoCentre(quote(name_as_sent)))
        } else if self.shape.is_none() && !is_radius {
            Err(GeoError::NoShape(quote(name_as_sent)))
        } else if self.takes_any && self.count.is_none() {
            Err(GeoError::AnyWithoutCount)
        } else {
            Ok(())
        }
    }
}

impl Centre {
    fn member(set: Members, member: &[u8]) -> Result<Self, GeoError> {
        match position(set, member) {
            None if !set.is_empty() => Err(GeoError::NoSuchMember),
            point => Ok(Self::Member(point)),
        }
    }
}

/// Parses `radius unit`.
fn circle(args: &mut Args) -> Result<(Shape, Unit), CommandError> {
    let radius = length(args, "radius")?;
    if radius < 0.0 {
        return Err(GeoError::Negative("radius").into());
    }
    Ok((Shape::Circle { radius }, Unit::parse(args.bytes()?)?))
}

/// Parses `width height unit`.
fn rectangle(args: &mut Args) -> Result<(Shape, Unit), CommandError> {
    let (width, height) = (length(args, "width")?, length(args, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(GeoError::Negative("height or width").into());
    }
    Ok((Shape::Rectangle { width, height }, Unit::parse(args.bytes()?)?))
}

fn length(args: &mut Args, subject: &'static str) -> Result<f64, CommandError> {
    Ok(double::parse(args.bytes()?).ok_or(GeoError::NotNumeric(subject))?)
}
