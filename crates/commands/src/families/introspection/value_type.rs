//! The type of a value in a usage line, which follows from its name and its command.

use crate::Command;
use crate::table::Group;

pub(super) const KEY: &str = "key";

pub(super) fn of(name: &str, command: &Command) -> &'static str {
    let (group, row) = (command.group, command.name);
    match name {
        "key" if command.key_specs.is_empty() => "string",
        "key" | "key1" | "key2" | "newkey" | "source" | "sourcekey" | "destination" | "destkey" => {
            KEY
        }
        // These bounds and patterns have forms of their own.
        "start" | "stop" | "end" | "pattern" if matches!(row, "zrange" | "argrep") => "string",
        "min" | "max" if row.contains("lex") || row == "zrangestore" => "string",
        "id" | "start" | "end" if group == Group::Stream => "string",
        "pattern" => "pattern",
        "unix-seconds" | "unix-milliseconds" => "unix-time",

        "increment" if row.ends_with("float") || group == Group::SortedSet => "double",
        "timeout" if matches!(group, Group::List | Group::SortedSet) => "double",
        "float" | "height" | "latitude" | "longitude" | "max" | "min" | "radius" | "score"
        | "width" => "double",

        "value" if group == Group::Bitmap => "integer",
        "entries-added" | "entries-read" | "min-count" | "numids" => "integer",
        "min-idle-time" if matches!(row, "xpending" | "xreadgroup") => "integer",
        "version" if row == "lolwut" => "integer",
        "bit" | "count" | "cursor" | "db" | "decrement" | "end" | "frequency" | "id"
        | "increment" | "index" | "index1" | "index2" | "integer" | "len" | "length" | "limit"
        | "milliseconds" | "num-matches" | "numfields" | "numkeys" | "numlocal" | "numreplicas"
        | "offset" | "port" | "protover" | "rank" | "seconds" | "size" | "slot" | "start"
        | "stop" | "timeout" | "ttl" | "weight" => "integer",
        _ => "string",
    }
}
