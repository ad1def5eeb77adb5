//! The documents and the list of public names agree with the code.

mod commands;
mod docs;
mod langfuse_guide;
mod surface;
