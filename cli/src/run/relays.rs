//! The threads that copy output, as the supervisor's event loop sees them.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use super::output::Relay;

pub struct Relays {
    /// Gets a byte when one of them ends.
    pub bell: PipeReader,
    /// Keeps `bell` from reading as ended.
    _ringer: PipeWriter,
    /// Each relay comes back, with its pipes open, so that no rank dies of a `SIGPIPE` that would
    /// be taken for the first cause.
    results: Receiver<(Relay, bool, io::Result<bool>)>,
    finished: Vec<Relay>,
    pub running: usize,
    /// Known once standard error has been copied.
    pub stderr_mid_line: Option<bool>,
}

impl Relays {
    pub fn start(relays: Vec<Relay>) -> io::Result<Self> {
        let (bell, ringer) = io::pipe()?;
        let (sender, results) = channel();
        let running = relays.len();
        for (number, mut relay) in (1..).zip(relays) {
            let (sender, mut ringer) = (sender.clone(), ringer.try_clone()?);
            thread::Builder::new().spawn(move || {
                let result = relay.run();
                // Nobody listens if the supervisor has given up waiting.
                let _ = sender.send((relay, number == running, result));
                let _ = ringer.write_all(&[0]);
            })?;
        }
        Ok(Self {
            bell,
            _ringer: ringer,
            results,
            finished: Vec::new(),
            running,
            stderr_mid_line: None,
        })
    }

    /// Takes the result of the relay that rang the bell.
    pub fn collect(&mut self) -> io::Result<()> {
        self.bell.read_exact(&mut [0])?;
        let (relay, is_stderr, result) = self.results.recv().expect("it is sent before the bell");
        self.finished.push(relay);
        self.running -= 1;
        if is_stderr {
            self.stderr_mid_line = Some(matches!(result, Ok(true)));
        }
        result.map(drop)
    }
}
