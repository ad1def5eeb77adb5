//! Configuration, exports, and what the commands do with mistaken input.

mod config;
mod export;
mod mistakes;
