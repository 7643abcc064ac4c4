//! What `/proc` says of this machine's processes.

/// One that is alive: a zombie does not count.
pub struct Process {
    pub group: i32,
    /// In ticks since boot. It tells a process from a later one with its number.
    pub started: u64,
    pub resident_bytes: u64,
}

pub fn pids() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `setting` is `NAME=value`.
pub fn has_in_environment(pid: i32, setting: &str) -> bool {
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|entry| entry == setting.as_bytes())
}

impl Process {
    pub fn read(pid: i32) -> Option<Self> {
        let line = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        // The name before them is in brackets, and may hold anything.
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let numbered = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        fields.first().filter(|state| !matches!(**state, "Z" | "X"))?;
        Some(Self {
            group: numbered(5)?.try_into().ok()?,
            started: numbered(22)?,
            resident_bytes: numbered(24)? * rustix::param::page_size() as u64,
        })
    }
}
