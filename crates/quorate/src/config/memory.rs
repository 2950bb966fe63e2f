//! How much memory this process may use before the kernel kills it.

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System, get_current_pid};

/// The machine's memory, or the limit of the process's cgroup if that is lower.
pub fn system_memory_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let cgroup = get_current_pid().ok().and_then(|pid| {
        let this = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(this, false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let sizes = cgroup.map(|limits| limits.total_memory).into_iter().chain([system.total_memory()]);
    sizes.filter(|&bytes| bytes > 0).min()
}
