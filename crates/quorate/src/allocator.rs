//! Sets up glibc's allocator, which reads its settings only as a program starts.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

const VARIABLE: &str = "GLIBC_TUNABLES";
const SETTINGS: [&str; 4] = [
    // Lookups miss the TLB far less. Nothing forks, so huge pages cost no copying.
    "glibc.malloc.hugetlb=1",
    // Workers load what the event loop later replaces, and room in one arena is lost to the others.
    "glibc.malloc.arena_max=1",
    // Shrinking the heap holds the allocator's lock, which for gigabytes outlasts a lease.
    "glibc.malloc.trim_threshold=0x7fffffffffffffff",
    // Buffers of 4 MiB and more go back to the system, without that lock.
    "glibc.malloc.mmap_threshold=0x400000",
];

/// Starts this program again in the same process, unless it already has the settings. Those that
/// the user gave come last, and so win.
pub fn configure() -> anyhow::Result<()> {
    let mut settings = OsString::from(SETTINGS.join(":"));
    let given = env::var_os(VARIABLE).unwrap_or_default();
    if given.as_encoded_bytes().starts_with(settings.as_encoded_bytes()) {
        return Ok(());
    }
    settings.extend([":".as_ref(), given.as_os_str()]);
    let mut arguments = env::args_os();
    let mut command = Command::new(env::current_exe()?);
    command.arg0(arguments.next().unwrap_or_default()).args(arguments).env(VARIABLE, settings);
    Err(command.exec()).context("cannot start again with the allocator's settings")
}
