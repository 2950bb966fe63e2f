//! The Lua sandbox that scripts and functions run in. It knows no commands and no data.
