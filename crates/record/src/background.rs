//! A thread that lives as long as its handle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// A thread that is told to stop, and waited for, when this is dropped.
#[derive(Debug)]
pub struct Background {
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

/// How a [`Background`] thread learns that it is to stop.
#[derive(Clone, Debug, Default)]
pub struct Stop(pub(crate) Arc<AtomicBool>);

impl Background {
    /// Runs `work` on a new thread.
    pub fn start(name: &str, work: impl FnOnce(&Stop) + Send + 'static) -> Result<Self> {
        let stop = Stop::default();
        let theirs = stop.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || work(&theirs));
        let failed = |error| Error::io(&format!("can't start the thread {name}"), error);
        Ok(Self { stop, thread: Some(thread.map_err(failed)?) })
    }
}

impl Stop {
    /// Returns whether the thread is to stop.
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Sleeps for up to `time`, and returns whether to go on.
    pub fn sleep(&self, time: Duration) -> bool {
        let began = Instant::now();
        while !self.is_set() && began.elapsed() < time {
            thread::park_timeout(time.saturating_sub(began.elapsed()));
        }
        !self.is_set()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.0.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            // A panic there has already been reported.
            drop(thread.join());
        }
    }
}
