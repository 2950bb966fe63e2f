//! A request as `MONITOR` and `SLOWLOG` may show it.

use super::Ran;

/// Settings of Redis's whose values are secrets. An operator may try them here.
const SECRET_SETTINGS: [&str; 3] = ["requirepass", "masterauth", "masteruser"];

impl<'a> Ran<'a> {
    /// The request's words, without credentials.
    pub(super) fn words(self) -> impl Iterator<Item = &'a [u8]> {
        let name = self.command.name();
        let mut hidden = 0;
        self.request.iter().map(move |word| {
            if hidden > 0 {
                hidden -= 1;
                return &b"(redacted)"[..];
            }
            let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
            hidden = match name {
                "auth" => usize::MAX,
                "hello" if is("auth") => 2,
                "config|set" if SECRET_SETTINGS.into_iter().any(is) => 1,
                _ => 0,
            };
            word
        })
    }
}
