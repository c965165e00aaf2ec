//! Ends the children when toolgate is killed, and so cannot do that itself.
//!
//! The first child also starts the reaper, a second process of this binary. A pipe tells it of each
//! process group, and it ends the remaining groups when the pipe closes. Linux's parent-death
//! signal would miss the processes that a launcher such as `npx` has started.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

/// The hidden command that runs `reap`.
pub const REAPER_COMMAND: &str = "reap-children";
/// How long a child's process group has between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_millis(1500);

struct Registry {
    reaper: Option<process::Child>,
    groups: Vec<Pid>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    reaper: None,
    groups: Vec::new(),
});

/// A child's process group. It is killed when this is dropped, or by the reaper if toolgate dies.
pub struct ProcessGroup {
    pub(super) leader: Pid,
    /// What must last as long as the group, such as its proxy and its temporary folder.
    kept: Vec<Box<dyn Send + Sync>>,
}

impl ProcessGroup {
    /// Registers the group that this process leads with the reaper.
    pub fn of(leader: Pid) -> Self {
        let mut registry = REGISTRY.lock();
        registry.groups.push(leader);
        if let Err(error) = registry.tell('+', leader).or_else(|_| registry.restart()) {
            tracing::warn!(%error, "children would outlive a SIGKILL: no reaper can be started");
        }
        Self {
            leader,
            kept: Vec::new(),
        }
    }

    /// Keeps a value until the group has been killed.
    pub(super) fn keep(&mut self, value: impl Send + Sync + 'static) {
        self.kept.push(Box::new(value));
    }

    /// Asks every process in the group to end.
    pub fn terminate(&self) {
        let _ = kill_process_group(self.leader, Signal::TERM);
    }

    /// Whether any process is left in the group.
    pub fn exists(&self) -> bool {
        test_kill_process_group(self.leader).is_ok()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
        let mut registry = REGISTRY.lock();
        registry.groups.retain(|group| *group != self.leader);
        let _ = registry.tell('-', self.leader);
    }
}

impl Registry {
    fn tell(&mut self, sign: char, group: Pid) -> io::Result<()> {
        let reaper = self.reaper.as_mut();
        let pipe = reaper.and_then(|reaper| reaper.stdin.as_mut());
        let line = format!("{sign}{}\n", group.as_raw_pid());
        pipe.ok_or(io::ErrorKind::NotConnected)?
            .write_all(line.as_bytes())
    }

    fn restart(&mut self) -> io::Result<()> {
        if let Some(mut dead) = self.reaper.take() {
            let _ = dead.kill().and_then(|()| dead.wait());
        }
        let reaper = this_program(REAPER_COMMAND)?
            // A signal to toolgate's own group must not reach the reaper.
            .process_group(0)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        self.reaper = Some(reaper);
        let groups = self.groups.clone();
        groups
            .into_iter()
            .try_for_each(|group| self.tell('+', group))
    }
}

/// Returns a command that runs one of this binary's hidden commands, with no environment.
pub fn this_program(hidden_command: &str) -> io::Result<Command> {
    // On Linux, the link still works after an upgrade has replaced the file.
    let link = Path::new("/proc/self/exe");
    let mut command = if link.exists() {
        Command::new(link)
    } else {
        Command::new(std::env::current_exe()?)
    };
    command.arg0("toolgate").arg(hidden_command).env_clear();
    Ok(command)
}

/// Runs the reaper: reads `+pid` and `-pid` lines until stdin closes, then ends the groups left.
pub fn reap() {
    let mut groups = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        // A signal to group 1 would go to every process.
        let Ok(number @ (..-1 | 2..)) = line.parse::<i32>() else {
            continue;
        };
        let group = Pid::from_raw(number.saturating_abs());
        if number > 0 {
            groups.extend(group);
        } else {
            groups.retain(|known| Some(*known) != group);
        }
    }
    groups.retain(|group| kill_process_group(*group, Signal::TERM).is_ok());
    let began = Instant::now();
    while !groups.is_empty() && began.elapsed() < GRACE {
        std::thread::sleep(Duration::from_millis(20));
        groups.retain(|group| test_kill_process_group(*group).is_ok());
    }
    for group in groups {
        let _ = kill_process_group(group, Signal::KILL);
    }
}
