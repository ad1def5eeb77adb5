//! Builds the seccomp filter, a classic BPF program, from the tables in `syscalls`.
//!
//! The program does this:
//!
//! ```text
//! if the call uses another architecture or the x32 ABI:  fail with ENOSYS
//! if the call is disabled:                               fail with ENOSYS
//! if the call is supervised:
//!     if it opens a file only for reading:               allow
//!     if its first argument is descriptor 0, 1 or 2,
//!         and it is `write` or the like:                 allow
//!     otherwise:                                         notify the supervisor
//! otherwise:                                             allow
//! ```

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};

use super::syscalls::{DISABLED_CALLS, FileCall, NetworkCall, Syscall, supervised_calls};

// The layout of `struct seccomp_data`, in bytes.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;
const ARGUMENT_SIZE: u32 = 8;

// These are from `linux/audit.h`.
const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;
const AUDIT_ARCH_AARCH64: u32 = 0xC000_00B7;

/// The calls of the x32 ABI have x86-64 as their architecture, and are numbered from here.
const FIRST_X32_NUMBER: u32 = 0x4000_0000;
/// An `open` with any of these flags can change a file.
const WRITE_FLAGS: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

const ALLOW: sock_filter = return_action(libc::SECCOMP_RET_ALLOW);
const NOTIFY: sock_filter = return_action(libc::SECCOMP_RET_USER_NOTIF);
const FAIL_WITH_ENOSYS: sock_filter = return_action(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

#[derive(Debug, thiserror::Error)]
#[error("there is no filter for {0}")]
pub(super) struct UnsupportedArchitecture(&'static str);

/// Fails on an architecture other than x86-64 and 64-bit Arm.
pub(super) fn build() -> Result<Vec<sock_filter>, UnsupportedArchitecture> {
    let native_architecture = match std::env::consts::ARCH {
        "x86_64" => AUDIT_ARCH_X86_64,
        "aarch64" => AUDIT_ARCH_AARCH64,
        other => return Err(UnsupportedArchitecture(other)),
    };

    let mut program = vec![load(ARCHITECTURE_OFFSET)];
    program.extend(run_if(BPF_JEQ, native_architecture, &native_call_rules()));
    program.push(FAIL_WITH_ENOSYS);
    Ok(program)
}

fn native_call_rules() -> Vec<sock_filter> {
    let mut rules = vec![load(NUMBER_OFFSET)];
    rules.extend(run_if(BPF_JGE, FIRST_X32_NUMBER, &[FAIL_WITH_ENOSYS]));
    for number in DISABLED_CALLS {
        rules.extend(run_if(BPF_JEQ, number as u32, &[FAIL_WITH_ENOSYS]));
    }
    for (number, call) in supervised_calls() {
        rules.extend(run_if(BPF_JEQ, number as u32, &supervised_call_rule(call)));
    }
    rules.push(ALLOW);
    rules
}

/// Every path through the rule returns. So it may load an argument in place of the call's number,
/// which the rules after it compare with.
fn supervised_call_rule(call: Syscall) -> Vec<sock_filter> {
    match call {
        Syscall::File(FileCall::Open(_, flags_position)) => {
            notify_if_argument(flags_position, BPF_JSET, WRITE_FLAGS)
        }
        // Standard output and standard error are a pipe to the engine, and need no check.
        Syscall::Network(NetworkCall::Write(0)) => {
            notify_if_argument(0, BPF_JGT, libc::STDERR_FILENO as u32)
        }
        _ => vec![NOTIFY],
    }
}

/// Notifies the supervisor if the argument at `position` passes the comparison with `operand`, and
/// otherwise allows the call.
///
/// Both architectures are little-endian, so this tests the low 32 bits of the argument.
fn notify_if_argument(position: usize, comparison: u32, operand: u32) -> Vec<sock_filter> {
    let mut rule = vec![load(ARGUMENTS_OFFSET + ARGUMENT_SIZE * position as u32)];
    rule.extend(run_if(comparison, operand, &[NOTIFY]));
    rule.push(ALLOW);
    rule
}

/// Runs `body` if the loaded value passes the comparison with `operand`, and otherwise skips it.
///
/// A jump's length is one byte, so `body` must have at most 255 instructions.
fn run_if(comparison: u32, operand: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let jump = sock_filter {
        code: (BPF_JMP | comparison | BPF_K) as u16,
        jt: 0,
        jf: body.len() as u8,
        k: operand,
    };
    [&[jump], body].concat()
}

/// Loads the 32-bit word at `offset` in `seccomp_data`.
const fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

const fn return_action(action: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}
