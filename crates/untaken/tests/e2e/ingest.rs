//! How telemetry gets in, from exporters, files and the Rust SDK, and how it is forwarded.

mod captures;
mod contract;
mod exporters;
mod forward;
mod import;
mod in_parts;
mod incomplete;
mod otlp;
mod own_convention;
mod platforms;
