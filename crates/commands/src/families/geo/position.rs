//! Storing positions, and reading those of named members.

use quorate_types::element::Element;

use super::{Point, Unit, point, reply_point};
use crate::families::prelude::*;
use crate::families::sorted_set::{AddOptions, Members, members};
use crate::table::KeySpec;

const READ: &[KeySpec] = &[Read.at(1)];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Geo.of([
    Command::write("geoadd", AtLeast(5), &[Update.at(1)], geoadd).flags(&[DenyOom])
        .doc("key [NX|XX] [CH] <longitude latitude member>...", "Adds members, or moves them."),
    Command::read("geopos", AtLeast(2), READ, geopos)
        .doc("key [member...]", "Gives the longitudes and latitudes of members."),
    Command::read("geohash", AtLeast(2), READ, geohash)
        .doc("key [member...]", "Gives the geohashes of members."),
    Command::read("geodist", AtLeast(4), READ, geodist)
        .doc("key member1 member2 [M|KM|FT|MI]", "Gives the distance between two members."),
]);

fn geoadd(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut options) = (args.bytes()?, AddOptions::default());
    loop {
        match args.clone().keyword().ok_or(CommandError::Syntax)?.upper() {
            b"NX" => options.only_new = true,
            b"XX" => options.only_existing = true,
            b"CH" => options.counts_changes = true,
            _ => break,
        }
        args.next();
    }
    if !args.len().is_multiple_of(3) || (options.only_new && options.only_existing) {
        return Err(CommandError::Syntax);
    }
    let len = args.len() / 3;
    args.budget().spend(len)?;
    let pairs = (0..len).map(|_| Ok((point(&mut args)?.score(), args.bytes()?)));
    let pairs: Vec<_> = pairs.collect::<Result<_, CommandError>>()?;
    reply.count(options.add_all(view, key, pairs.into_iter(), len)?);
    Ok(())
}

fn geopos(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    each_position(view, args, reply, |point, reply| match point {
        Some(point) => reply_point(point, reply),
        None => reply.null_array(),
    })
}

fn geohash(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    each_position(view, args, reply, |point, reply| match point {
        Some(point) => reply.bulk(point.geohash()),
        None => reply.null(),
    })
}

fn each_position(
    view: &mut View,
    mut args: Args,
    reply: &mut Reply,
    write: fn(Option<Point>, &mut Reply),
) -> Outcome {
    let set = members(view, args.bytes()?)?;
    args.budget().spend(args.len())?;
    reply.array(args.len());
    args.for_each(|member| write(position(set, member), reply));
    Ok(())
}

fn geodist(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, from, to) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let unit = match args.next() {
        None => Unit::METRE,
        Some(_) if args.len() > 0 => return Err(CommandError::Syntax),
        Some(word) => Unit::parse(word)?,
    };
    let set = members(view, key)?;
    match position(set, from).zip(position(set, to)) {
        Some((from, to)) => unit.reply(from.metres_to(to), reply),
        None => reply.null(),
    }
    Ok(())
}

pub(super) fn position(set: Members, member: &[u8]) -> Option<Point> {
    set.score(Element::new(member)).map(Point::of_score)
}
