//! Prepares new segments on every core, and commits them in order on the calling thread.

use std::sync::mpsc::sync_channel;
use std::thread;

use crate::error::Result;

/// Each thread holds the buffers of a segment, so this bounds their memory on a large machine.
const MAX_THREADS: usize = 16;

/// A run needs several times its size in memory, so only one thread at a time works on runs of this
/// size.
pub(crate) const LARGE_RUN_BYTES: u64 = 16 << 20;

/// This follows the process's CPU affinity and its cgroup's quota.
pub(crate) fn thread_count() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
}

/// Calls `prepare` for each input, on several threads, and gives `commit` the results in the inputs'
/// order. It stops at the first error. A panic in `prepare` is passed on to the caller.
///
/// A lease fences only the thread that claimed it, so `prepare` must not write to the catalog.
pub(crate) fn prepare_and_commit<'a, Input: Sync, Prepared: Send>(
    inputs: &'a [Input],
    prepare: impl Fn(&'a Input) -> Result<Prepared> + Sync,
    mut commit: impl FnMut(Prepared) -> Result<()>,
) -> Result<()> {
    if inputs.len() < 2 || thread_count() == 1 {
        for input in inputs {
            commit(prepare(input)?)?;
        }
        return Ok(());
    }

    let worker_count = thread_count().min(inputs.len());
    let prepare = &prepare;
    let span = &tracing::Span::current();
    thread::scope(|scope| {
        // Of `n` workers, each takes every `n`th input, and runs at most two ahead of the commits.
        let mut receivers = Vec::new();
        for first in 0..worker_count {
            let (sender, receiver) = sync_channel(1);
            let work = move || {
                let _span = span.enter();
                for input in inputs[first..].iter().step_by(worker_count) {
                    if sender.send(prepare(input)).is_err() {
                        return;
                    }
                }
            };
            let builder = thread::Builder::new().name("segment".into());
            let has_started = builder.spawn_scoped(scope, work).is_ok();
            receivers.push(has_started.then_some(receiver));
        }

        // Returning drops the receivers, which stops the workers.
        for (input, receiver) in inputs.iter().zip(receivers.iter().cycle()) {
            let prepared = match receiver.as_ref().map(|receiver| receiver.recv()) {
                Some(Ok(prepared)) => prepared,
                // The worker has panicked, and the end of the scope passes the panic on.
                Some(Err(_)) => break,
                None => prepare(input),
            };
            commit(prepared?)?;
        }
        Ok(())
    })
}
