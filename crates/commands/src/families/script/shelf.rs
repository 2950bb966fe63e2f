//! The function libraries as the registry holds them, and the changes to them.
//!
//! Each is under `function/NAME`, as an [`Entry`] in bincode's standard encoding.
//!
//! A cluster client sends the same change to every node and expects each to succeed, although the
//! first has already changed the whole cluster. So an entry lists the nodes that have been told of
//! it. Any other node takes the same change as its own copy of the request, and succeeds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bincode::config::standard;
use quorate_lua::Declaration;
use serde::{Deserialize, Serialize};

use crate::Registry;
use crate::error::ScriptError;

const PREFIX: &str = "function/";
/// How many of the latest deletions are remembered.
const MAX_DELETED: usize = 64;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The registry's version when the library was loaded or deleted.
    revision: u64,
    told: BTreeSet<u64>,
    /// `None` once it is deleted.
    contents: Option<Contents>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    /// With its shebang.
    pub(super) code: Vec<u8>,
    pub(super) functions: Vec<Declaration>,
}

/// A working copy. The registry changes only with [`Shelf::store`].
pub(super) struct Shelf {
    entries: BTreeMap<String, Entry>,
    version: u64,
    node: u64,
}

impl Shelf {
    pub(super) fn of(registry: &Registry) -> Self {
        let decode = |bytes| bincode::serde::decode_from_slice(bytes, standard());
        let entries = registry.under(PREFIX).map(|(name, bytes)| {
            (name.to_owned(), decode(bytes).expect("only this module writes them").0)
        });
        Self { entries: entries.collect(), version: registry.version, node: registry.node }
    }

    /// Each library's name, revision and contents.
    pub(super) fn into_libraries(self) -> impl Iterator<Item = (String, u64, Contents)> {
        self.entries.into_iter().filter_map(|(name, it)| Some((name, it.revision, it.contents?)))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.entries.get(name).is_some_and(|entry| entry.contents.is_some())
    }

    /// Whether loading `code` (or, with none, deleting) has been done through other nodes only. If
    /// so, it has now been done through this one too.
    pub(super) fn catch_up(&mut self, name: &str, code: Option<&[u8]>) -> bool {
        self.entries.get_mut(name).is_some_and(|entry| {
            entry.contents.as_ref().map(|it| &it.code[..]) == code && entry.told.insert(self.node)
        })
    }

    /// Adds, replaces or, with `None`, deletes a library.
    pub(super) fn put(&mut self, name: String, contents: Option<Contents>) {
        let entry = Entry { revision: self.version, told: [self.node].into(), contents };
        self.entries.insert(name, entry);
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.entries.retain(|name, _| keep(name));
    }

    /// Fails if two functions would have the same name, in any case.
    pub(super) fn store(mut self, registry: &mut Registry) -> Result<(), ScriptError> {
        let mut by_age: Vec<&Entry> = self.entries.values().collect();
        by_age.sort_by_key(|entry| entry.revision);
        let mut names = HashSet::new();
        let mut functions = by_age.iter().flat_map(|it| &it.contents).flat_map(|it| &it.functions);
        if let Some(taken) = functions.find(|it| !names.insert(it.name.to_ascii_lowercase())) {
            return Err(ScriptError::FunctionExists(taken.name.as_str().into()));
        }

        let mut deleted = by_age.iter().rev().filter(|entry| entry.contents.is_none());
        if let Some(forgotten) = deleted.nth(MAX_DELETED).map(|entry| entry.revision) {
            self.entries.retain(|_, entry| entry.contents.is_some() || entry.revision > forgotten);
        }
        registry.entries.retain(|name, _| !name.starts_with(PREFIX));
        registry.entries.extend(self.entries.iter().map(|(name, entry)| {
            let bytes = bincode::serde::encode_to_vec(entry, standard());
            (format!("{PREFIX}{name}"), bytes.expect("writing to memory cannot fail").into())
        }));
        Ok(())
    }
}
