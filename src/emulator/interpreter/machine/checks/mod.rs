//! The checks that a running thread makes on values and addresses. Their findings go to the `Checker`.

mod alignment;
mod arithmetic;
mod findings;
mod placement;
mod undefined;
