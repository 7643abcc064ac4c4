//! Where launches come from: a program with `main`, or a running application.

pub mod capture;
pub mod record;
