//! Leaves a script's process nothing but its pipes, its memory and its share of the CPU.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, nice, setrlimit};

/// The hidden command that runs a script.
pub const SCRIPT_COMMAND: &str = "run-script";
/// A script that spins yields to the gateway.
const NICENESS: i32 = 10;

/// Returns the command that starts a script's process, with no environment.
pub fn command() -> io::Result<Command> {
    let mut command = system::command()?;
    // Ctrl-C at a terminal must not end it before the gateway's own shutdown does.
    command.process_group(0).current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(Stdio::null());
    Ok(command)
}

/// Confines this process. The limit on CPU ends it even if the gateway has been killed.
pub fn confine_self(cpu_secs: u32) -> io::Result<()> {
    let cpu_secs = u64::from(cpu_secs);
    for (resource, soft, hard) in [
        (Resource::Cpu, cpu_secs + 1, cpu_secs + 2),
        (Resource::Core, 0, 0),
        (Resource::Fsize, 0, 0),
    ] {
        let limit = Rlimit {
            current: Some(soft),
            maximum: Some(hard),
        };
        // A limit that the gateway was started with, and that is lower, simply stays.
        match setrlimit(resource, limit) {
            Ok(()) | Err(rustix::io::Errno::PERM) => {}
            Err(error) => return Err(error.into()),
        }
    }
    nice(NICENESS)?;
    system::restrict()
}

#[cfg(target_os = "linux")]
mod system {
    use std::io;
    use std::process::Command;

    use libc::c_long;
    use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter};

    /// None of these can open a file or a socket, start a program, or reach another process.
    const ALLOWED: [c_long; 19] = [
        libc::SYS_read,
        libc::SYS_write,
        libc::SYS_ppoll,
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_mprotect,
        libc::SYS_madvise,
        libc::SYS_futex,
        libc::SYS_sched_yield,
        libc::SYS_clock_gettime,
        libc::SYS_gettimeofday,
        libc::SYS_getrandom,
        libc::SYS_sigaltstack,
        libc::SYS_rt_sigreturn,
        libc::SYS_restart_syscall,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];

    pub fn command() -> io::Result<Command> {
        crate::process::this_program(super::SCRIPT_COMMAND)
    }

    pub fn restrict() -> io::Result<()> {
        seccompiler::apply_filter(&program().map_err(io::Error::other)?).map_err(io::Error::other)
    }

    fn program() -> Result<BpfProgram, BackendError> {
        let allowed = ALLOWED.map(|call| (call, Vec::new())).into();
        let refusal = SeccompAction::Errno(libc::EPERM.unsigned_abs());
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(allowed, refusal, SeccompAction::Allow, architecture)?.try_into()
    }
}

/// No test has run this on macOS. A system without `sandbox-exec` runs no script.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::process::Command;

    const PROFILE: &str = r#"(version 1) (deny default) (allow sysctl-read)
        (allow process-exec (literal (param "PROGRAM")))
        (allow file-read* file-map-executable
            (literal (param "PROGRAM")) (literal "/") (subpath "/usr/lib") (subpath "/System"))"#;

    pub fn command() -> io::Result<Command> {
        let program = std::env::current_exe()?.canonicalize()?;
        let mut command = Command::new("/usr/bin/sandbox-exec");
        command.args([
            "-p",
            PROFILE,
            "-D",
            &format!("PROGRAM={}", program.display()),
        ]);
        command.arg(program).arg(super::SCRIPT_COMMAND).env_clear();
        Ok(command)
    }

    /// The profile has been in force since the start.
    pub fn restrict() -> io::Result<()> {
        Ok(())
    }
}
