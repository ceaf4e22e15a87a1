//! Ranks that ask the PMI server anything. See `farside_transport::fuzz`.

use std::collections::HashMap;

use farside_transport::fuzz::Input;

use super::pmi::{Action, Server, Stage};

const RANKS: usize = 3;

/// A reply is one line, a get gives the last put, and a barrier ends when all ranks are in it.
pub fn requests(input: &mut Input) -> bool {
    let (mut server, mut stored) = (Server::new("job", RANKS), Some(HashMap::new()));
    while input.has_more() {
        let (rank, key) = (input.below(RANKS), input.pick(&["a", "b", "key=a"]));
        let value = "v".repeat(input.pick(&[1, 2, 3, 1024, 1025]));
        let command = input.pick(&[
            "put",
            "put",
            "get",
            "get",
            "barrier_in",
            "init",
            "finalize",
            "get_maxes",
            "abort",
        ]);
        let code = input.number(3) as i64;
        let line = format!("cmd={command} key={key} value={value} pmi_version=1 exitcode={code}");
        let mut line = line.into_bytes();
        if input.damage(&mut line) {
            stored = None;
        }
        let line = String::from_utf8_lossy(&line).replace('\n', " ");
        let waiting = (0..RANKS).filter(|&rank| server.stage(rank) == Stage::InBarrier).count();
        assert_eq!(server.someone_waits(), waiting > 0);
        match server.serve(rank, &line) {
            Ok(Action::Reply(reply)) => {
                assert!(reply.starts_with("cmd=") && reply.find('\n') == Some(reply.len() - 1));
                match (command, &mut stored) {
                    ("put", Some(stored)) if reply.contains("rc=0") => {
                        _ = stored.insert(key, value)
                    }
                    ("get", Some(stored)) => {
                        let found = reply.trim_end().split_once("rc=0 msg=success value=");
                        assert_eq!(found.map(|it| it.1), stored.get(key).map(String::as_str));
                    }
                    _ => {}
                }
            }
            Ok(Action::ReplyToAll(_)) => assert_eq!(waiting, RANKS - 1),
            Ok(Action::Wait) => assert!(waiting < RANKS - 1),
            Ok(Action::Abort(_) | Action::Depart(_)) => {}
            Err(_) => return false,
        }
    }
    true
}

#[test]
fn the_server_keeps_its_store_and_its_barrier_whatever_it_is_asked() {
    farside_transport::fuzz::seeded(2000, requests);
}
