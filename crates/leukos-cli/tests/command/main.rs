//! The `leukos` command, as a user runs it.

mod built_in;
mod drawing;
mod faults;
mod fields;
mod formats;
mod phase;
mod pretrained;
mod real_data;
mod screening;
mod smear;
mod workspace;
