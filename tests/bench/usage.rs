//! What a process has used, as Linux accounts for it.

use std::fs::{read_dir, read_to_string};

/// On every thread that it has now.
pub fn cpu_ms(process: u32) -> f64 {
    let threads = read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let accounts =
        threads.filter_map(|thread| read_to_string(thread.path().join("schedstat")).ok());
    accounts.map(|it| it.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1e6
}

/// None once it has exited.
pub fn peak_mib(process: u32) -> Option<f64> {
    let status = read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kib.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}
