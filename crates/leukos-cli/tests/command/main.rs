//! The `leukos` command, as a user runs it.

mod drawing;
mod faults;
mod phase;
mod pretrained;
mod real_data;
mod screening;
mod smear;
mod workspace;
