//! Record stores, through generated types. It is one program, because linking one takes seconds.
#![cfg(test)]

mod edits;
mod indexes;
mod manual;
mod model;
mod paging;
mod planning;
mod random_queries;
mod simulation;
mod stores;
mod sync;
mod transfers;
mod verify;
mod zones;
