//! Function libraries: checking a new one, and finding a function in those that a node knows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use quorate_lua::{Declaration, Environment, Failure, Kind, LogLevel, Source};
use quorate_resp::Request;

use super::shebang;
use super::shelf::{Contents, Shelf};
use crate::Registry;
use crate::error::ScriptError;
use crate::families::prelude::*;

const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Library {
    id: u64,
    revision: u64,
    pub(super) contents: Contents,
}

impl Library {
    pub(super) fn source(&self) -> Source<'_> {
        source(self.id, &self.contents.code)
    }
}

fn source(id: u64, text: &[u8]) -> Source<'_> {
    Source { id, code: shebang::split(text).expect("a library has a shebang").1 }
}

/// The libraries in one version of the registry.
#[derive(Default)]
pub(super) struct Libraries {
    version: u64,
    by_name: BTreeMap<String, Arc<Library>>,
    /// By name in lower case: a library, and a position among its functions.
    functions: HashMap<Box<[u8]>, (Arc<Library>, usize)>,
}

impl Libraries {
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// Those of a later version. One that has not changed stays compiled, with its variables.
    pub(super) fn updated(&self, registry: &Registry, new_id: impl Fn() -> u64) -> Self {
        let mut next = Self { version: registry.version, ..Self::default() };
        for (name, revision, contents) in Shelf::of(registry).into_libraries() {
            let known = self.by_name.get(&name).filter(|it| it.revision == revision).cloned();
            let library =
                known.unwrap_or_else(|| Arc::new(Library { id: new_id(), revision, contents }));
            for (index, function) in library.contents.functions.iter().enumerate() {
                let name = function.name.as_bytes().to_ascii_lowercase();
                next.functions.insert(name.into(), (library.clone(), index));
            }
            next.by_name.insert(name, library);
        }
        next
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &Contents)> + Clone {
        self.by_name.iter().map(|(name, library)| (name.as_str(), &library.contents))
    }

    pub(super) fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub(super) fn function(&self, name: &[u8]) -> Option<(&Library, &Declaration)> {
        let any_case = || self.functions.get(&name.to_ascii_lowercase()[..]);
        let (library, index) = self.functions.get(name).or_else(any_case)?;
        Some((library, &library.contents.functions[*index]))
    }
}

/// Runs a library whose shebang is valid, to learn its functions.
pub(super) fn examine(host: &dyn Host, code: &[u8]) -> Result<Contents, ScriptError> {
    let scripts = host.scripts();
    let mut loader = Loader { host, deadline: host.now() + LOAD_TIMEOUT };
    let functions = scripts.with_interpreter(Kind::Function, |interpreter| {
        interpreter.load_library(source(scripts.new_id(), code), &mut loader)
    });
    match functions {
        Ok(functions) if functions.is_empty() => Err(ScriptError::NoFunctions),
        Ok(functions) => Ok(Contents { code: code.to_vec(), functions }),
        Err(Failure::Syntax(message)) => Err(ScriptError::LibrarySyntax(message.into())),
        Err(Failure::Raised { message, .. }) => Err(ScriptError::Registering(message.into())),
        Err(Failure::Stopped | Failure::ReplyTooLarge) => {
            Err(ScriptError::Registering("ERR FUNCTION LOAD timeout".into()))
        }
    }
}

/// The server, as a library sees it while it loads: with no commands.
struct Loader<'a> {
    host: &'a dyn Host,
    deadline: Duration,
}

impl Environment for Loader<'_> {
    fn call(&mut self, _: Request, reply: &mut Reply) {
        reply.error(ScriptError::NotAllowed);
    }

    fn may_call(&mut self, _: Request) -> Result<bool, String> {
        Ok(false)
    }

    fn log(&mut self, level: LogLevel, text: &str) {
        self.host.log(level, text);
    }

    fn should_stop(&mut self) -> bool {
        self.host.now() > self.deadline
    }
}
