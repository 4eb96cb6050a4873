//! The search crate through its public API.
#![cfg(test)]

mod analyzers;
mod caching;
mod costs;
mod damage;
mod highlights;
mod limits;
mod shelf;
mod syntax;
mod transactions;
mod typing;
