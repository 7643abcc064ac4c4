//! The rules that produce findings. Each file adds methods to `Checker`.

mod classify;
mod full_history;
mod proxy;
mod publication;
mod race;
mod restrict;
mod undefined;
