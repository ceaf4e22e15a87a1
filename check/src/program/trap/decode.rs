//! What the instruction that a thread is about to run does to memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};
use libc::ucontext_t;

use super::thread::Thread;
use crate::native::Kind;
use crate::program::{code_from, order, runs, sites};

/// Where the kernel saves each general register, in the order of their encoding.
const SAVED: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];

/// The program has atomics, so any move of an integer may be one that orders it with other ranks.
static HAS_ATOMICS: AtomicBool = AtomicBool::new(false);

pub(super) fn start(has_atomics: bool) {
    HAS_ATOMICS.store(has_atomics, Relaxed);
    // It builds its tables on first use.
    let _ = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
}

/// Only the program's own instructions count. The C library's read past the ends of things, and
/// its copies are hooked.
pub(super) fn report(thread: &Thread, context: &ucontext_t) {
    let registers = &context.uc_mcontext.gregs;
    let ip = registers[libc::REG_RIP as usize] as usize;
    let Some(code) = code_from(ip).filter(|_| !sites::is_handling()) else { return };
    let instruction = Decoder::with_ip(64, code, ip as u64, DecoderOptions::NONE).decode();
    let value = |register: Register, _, _| match register {
        // SAFETY: it has no preconditions, and gives the segment's base.
        Register::FS => Some(unsafe { libc::pthread_self() }),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_gpr64() => Some(registers[SAVED[register.number()]] as u64),
        _ => None,
    };
    let is_repeated = instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    let is_masked = instruction.op_mask() != Register::None
        || matches!(instruction.mnemonic(), Mnemonic::Vmaskmovpd | Mnemonic::Vmaskmovps)
        || matches!(instruction.mnemonic(), Mnemonic::Vpmaskmovd | Mnemonic::Vpmaskmovq);
    if is_masked || is_repeated && registers[libc::REG_RCX as usize] == 0 {
        return;
    }
    for memory in InstructionInfoFactory::new().info(&instruction).used_memory() {
        let (loads, stores) = match memory.access() {
            OpAccess::Read | OpAccess::CondRead => (true, false),
            OpAccess::Write | OpAccess::CondWrite => (false, true),
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
            _ => continue,
        };
        // Each round of a repeated instruction traps by itself.
        let len = if is_repeated { instruction.memory_size() } else { memory.memory_size() }.size();
        let Some(address) = memory.virtual_address(0, value).map(|address| address as usize) else {
            continue;
        };
        if !sites::is_watched(address, len) {
            continue;
        }
        let is_atomic = may_be_atomic(&instruction, len) && address.is_multiple_of(len);
        let kind = match (is_atomic, stores) {
            (false, false) => Kind::Load,
            (false, true) => Kind::Store,
            (true, false) => Kind::AtomicLoad,
            (true, true) => Kind::AtomicStore,
        };
        sites::record(runs::walk(address, 0, 1, len, kind, ip + instruction.len()));
        if is_atomic && stores {
            order::release(address);
        }
        if is_atomic && loads {
            thread.acquires.set(Some(address));
        }
    }
}

fn may_be_atomic(instruction: &Instruction, len: usize) -> bool {
    use Mnemonic::{Cmp, Mov, Movsx, Movsxd, Movzx, Xchg};
    let is_move = matches!(instruction.mnemonic(), Cmp | Mov | Movsx | Movsxd | Movzx);
    let is_on_stack = matches!(instruction.memory_base(), Register::RSP);
    instruction.has_lock_prefix()
        || instruction.mnemonic() == Xchg
        || HAS_ATOMICS.load(Relaxed) && is_move && len <= 8 && !is_on_stack
}
