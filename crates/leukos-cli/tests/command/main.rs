//! The `leukos` command, as a user runs it.

mod built_in;
mod damage;
mod drawing;
mod faults;
mod fields;
mod formats;
#[cfg(unix)]
mod interruptions;
#[cfg(target_os = "linux")]
mod limits;
mod phase;
mod pretrained;
mod real_data;
mod screening;
mod smear;
mod workspace;
