//! Ranks that are threads of one process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Bootstrap;
use crate::{Error, ErrorKind, Rank, Result};

/// One of a group of ranks in this process: a job with no launcher, or a test.
#[derive(Debug)]
pub struct Threads {
    rank: Rank,
    size: usize,
    exchanges: usize,
    board: Arc<Mutex<Board>>,
}

#[derive(Debug)]
struct Board {
    /// What each rank has contributed to each exchange so far.
    posts: Vec<Vec<Vec<u8>>>,
    gone: Vec<bool>,
}

impl Threads {
    /// The `size` ranks of a new job, in order.
    pub fn group(size: usize) -> Vec<Self> {
        let board =
            Arc::new(Mutex::new(Board { posts: vec![Vec::new(); size], gone: vec![false; size] }));
        (0..size).map(|rank| Self { rank, size, exchanges: 0, board: board.clone() }).collect()
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn exchange(&mut self, mine: &[u8], meanwhile: &mut dyn FnMut()) -> Result<Vec<Vec<u8>>> {
        let this = self.exchanges;
        self.exchanges += 1;
        self.board().posts[self.rank].push(mine.to_vec());
        for rank in 0..self.size {
            loop {
                let board = self.board();
                if board.posts[rank].len() > this {
                    break;
                }
                if board.gone[rank] {
                    return Err(Error::new(
                        ErrorKind::Failed,
                        format_args!("rank {rank} has gone"),
                    ));
                }
                drop(board);
                meanwhile();
                std::thread::yield_now();
            }
        }
        Ok(self.board().posts.iter().map(|posts| posts[this].clone()).collect())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.board().gone[self.rank] = true;
    }
}

impl Bootstrap for Threads {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn job(&self) -> &str {
        "farside"
    }

    fn all_gather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange(mine, &mut || {})
    }

    fn barrier(&mut self, meanwhile: &mut dyn FnMut()) -> Result<()> {
        self.exchange(&[], meanwhile).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn abort(&mut self, _code: i32) {}
}
