//! Measures how settling scales with cores, and how settling and a query scale with history.
//!
//! The arguments are the backlog's spans and the history's segments. It runs on Linux.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod cores;
mod history;
mod workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let span_count = numbers.next().unwrap_or(200_000);
    let segment_count = numbers.next().unwrap_or(100_000);

    cores::report(span_count);
    println!();
    history::report(segment_count);
}
