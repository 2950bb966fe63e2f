//! What running a command tells the keyspace beyond its changes: hits, misses and uses of keys.

use quorate_keyspace::View;
use quorate_resp::Request;

use super::{Access, KeySpec};

#[derive(Clone, Copy)]
pub(super) struct KeyUse {
    specs: &'static [KeySpec],
    lookups: Lookups,
    touch: Touch,
}

/// Which of a command's keys count as hits or misses.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lookups {
    None,
    All,
    /// Those that a write only reads.
    Sources,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Touch {
    Never,
    /// Unless the client has asked to leave no trace.
    Usually,
    Always,
}

impl KeyUse {
    pub const fn new(name: &str, specs: &'static [KeySpec], is_write: bool) -> Self {
        let usual = match (is_write, has_source(specs)) {
            (false, _) => Lookups::All,
            (true, true) => Lookups::Sources,
            (true, false) => Lookups::None,
        };
        let (lookups, touch) = match name.as_bytes() {
            b"getdel" | b"getex" | b"getset" | b"xack" | b"xackdel" | b"xclaim" | b"xautoclaim" => {
                (Lookups::All, Touch::Usually)
            }
            b"touch" => (usual, Touch::Always),
            b"exists" | b"type" | b"ttl" | b"pttl" | b"expiretime" | b"pexpiretime" => {
                (usual, Touch::Never)
            }
            [b'o', b'b', b'j', b'e', b'c', b't', b'|', ..]
            | b"memory|usage"
            | b"restore"
            | b"restore-asking" => (Lookups::None, Touch::Never),
            _ => (usual, Touch::Usually),
        };
        Self { specs, lookups, touch }
    }

    /// Comes before the handler.
    #[inline]
    pub fn begin(self, view: &mut View, request: Request) {
        if self.lookups == Lookups::Sources {
            self.look_up_sources(view, request);
        }
        view.count_lookups(self.lookups == Lookups::All);
    }

    /// Comes after a handler that was not put off. `logged_bytes` is the view's from before it.
    #[inline]
    pub fn end(self, view: &mut View, request: Request, logged_bytes: usize) {
        if view.tracks_usage() {
            self.touch_keys(view, request, view.logged_bytes() > logged_bytes);
        }
    }

    fn look_up_sources(self, view: &mut View, request: Request) {
        view.count_lookups(true);
        for (key, _) in self.keys(request).filter(|&(_, access)| access == Access::Read) {
            view.get(key);
        }
    }

    fn touch_keys(self, view: &mut View, request: Request, has_written: bool) {
        for (key, access) in self.keys(request) {
            let has_changed = has_written && !matches!(access, Access::Read | Access::Inspect);
            let is_touched = match self.touch {
                Touch::Never => false,
                Touch::Usually => has_changed || !view.leaves_no_trace,
                Touch::Always => true,
            };
            if is_touched {
                view.note_use(key, has_changed);
            }
        }
    }

    fn keys(self, request: Request<'_>) -> impl Iterator<Item = (&[u8], Access)> {
        self.specs.iter().flat_map(move |spec| {
            let positions = spec.positions(request).into_iter().flatten();
            positions.map(move |position| (request.get(position), spec.access))
        })
    }
}

const fn has_source(specs: &[KeySpec]) -> bool {
    match specs {
        [] => false,
        [first, rest @ ..] => matches!(first.access, Access::Read) || has_source(rest),
    }
}
