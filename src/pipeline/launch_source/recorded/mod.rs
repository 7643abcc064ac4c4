//! Launches that were recorded on a card: those of a command that is running there, or those in a
//! capture's folder. The application does not wait for their results, so they are visited side by side.

mod card;
mod folder;
mod queue;
mod replay;

pub use card::CardCommand;
pub use folder::Folder;
