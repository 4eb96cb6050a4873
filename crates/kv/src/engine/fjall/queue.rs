//! Group commit with no thread of its own.
//!
//! A caller that finds no leader serves everything that is waiting, its own request included. So a
//! lone writer never switches threads, and the writers that arrive during one fsync share the next.
//! Requests are served in the order in which they came, whichever caller wins the lock.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(super) struct Queue<Request, Answer> {
    state: Mutex<State<Request, Answer>>,
    served: Condvar,
}

struct State<Request, Answer> {
    waiting: Vec<Request>,
    /// The ticket of `waiting[0]`; the others follow in sequence.
    first_ticket: u64,
    answers: BTreeMap<u64, Answer>,
    has_leader: bool,
}

impl<Request, Answer> Default for Queue<Request, Answer> {
    fn default() -> Self {
        let state = State {
            waiting: Vec::new(),
            first_ticket: 0,
            answers: BTreeMap::new(),
            has_leader: false,
        };
        Self { state: Mutex::new(state), served: Condvar::new() }
    }
}

impl<Request, Answer> Queue<Request, Answer> {
    /// Waits for the answer to `request`. `serve` must answer each request, in order, and not panic.
    pub(super) fn submit(
        &self,
        request: Request,
        mut serve: impl FnMut(Vec<Request>) -> Vec<Answer>,
    ) -> Answer {
        let mut state = self.state.lock();
        let ticket = state.first_ticket + state.waiting.len() as u64;
        state.waiting.push(request);
        loop {
            if let Some(answer) = state.answers.remove(&ticket) {
                return answer;
            }
            if state.has_leader {
                self.served.wait(&mut state);
                continue;
            }
            let group = std::mem::take(&mut state.waiting);
            let tickets = state.first_ticket..state.first_ticket + group.len() as u64;
            state.first_ticket = tickets.end;
            state.has_leader = true;
            let answers = MutexGuard::unlocked(&mut state, || serve(group));
            state.has_leader = false;
            state.answers.extend(tickets.zip(answers));
            self.served.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn requests_that_arrive_during_one_group_share_the_next() {
        let queue = &Queue::<u32, (u32, usize)>::default();
        let serve = |group: Vec<u32>| group.iter().map(|&request| (request, group.len())).collect();
        thread::scope(|scope| {
            let first = queue.submit(0, |group| {
                for request in 1..=5 {
                    scope.spawn(move || assert_eq!(queue.submit(request, serve), (request, 5)));
                }
                while queue.state.lock().waiting.len() < 5 {
                    thread::yield_now();
                }
                serve(group)
            });
            assert_eq!(first, (0, 1));
        });
    }
}
