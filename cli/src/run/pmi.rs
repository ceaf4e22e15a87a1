//! The server side of the PMI-1 wire protocol, apart from any socket.
//!
//! A request is one line of `key=value` fields, the first of which is `cmd`. One command is
//! Farside's own: with `farside_failing` a rank says that it is about to fail, and waits for the reply.

use std::collections::HashMap;

/// The longest request, in bytes. A `put` of the longest name, key and value fits.
pub const MAX_LINE: usize = 2048;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 1024;

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Started,
    Initialized,
    InBarrier,
    Finalized,
}

/// What the launcher must do about a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Reply(String),
    ReplyToAll(&'static str),
    Wait,
    Abort(i32),
    /// Note that the rank is the next to leave, and then reply.
    Depart(&'static str),
}

/// One job's key-value store and barrier.
pub struct Server {
    name: String,
    values: HashMap<String, String>,
    stages: Vec<Stage>,
    in_barrier: usize,
}

impl Server {
    pub fn new(name: &str, size: usize) -> Self {
        // One node that holds every rank.
        let mapping = ("PMI_process_mapping".to_owned(), format!("(vector,(0,1,{size}))"));
        Self {
            name: name.to_owned(),
            values: HashMap::from([mapping]),
            stages: vec![Stage::Started; size],
            in_barrier: 0,
        }
    }

    pub fn stage(&self, rank: usize) -> Stage {
        self.stages[rank]
    }

    pub fn someone_waits(&self) -> bool {
        self.in_barrier > 0
    }

    /// Serves one line from `rank`, or says what is wrong with it.
    pub fn serve(&mut self, rank: usize, line: &str) -> Result<Action, &'static str> {
        let field = |name: &str| {
            line.split_ascii_whitespace()
                .find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
                .ok_or("a field is missing")
        };
        let reply = match field("cmd")? {
            "abort" => {
                let code = field("exitcode")?.parse();
                return code.map(Action::Abort).or(Err("the exit code is not a number"));
            }
            "farside_failing" => return Ok(Action::Depart("cmd=farside_failing_ack\n")),
            _ if self.stages[rank] == Stage::InBarrier => {
                return Err("its barrier has not completed");
            }
            "barrier_in" => return Ok(self.enter_barrier(rank)),
            "init" => {
                self.stages[rank] = Stage::Initialized;
                let rc = if field("pmi_version")? == "1" { 0 } else { -1 };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={rc}")
            }
            "finalize" => {
                self.stages[rank] = Stage::Finalized;
                "finalize_ack".to_owned()
            }
            "get_maxes" => {
                format!("maxes kvsname_max=256 keylen_max={MAX_KEY} vallen_max={MAX_VALUE}")
            }
            "get_appnum" => "appnum appnum=0".to_owned(),
            "get_universe_size" => format!("universe_size size={}", self.stages.len()),
            "get_my_kvsname" => format!("my_kvsname kvsname={}", self.name),
            "put" => {
                let (key, value) = (field("key")?, field("value")?);
                if key.len() > MAX_KEY || value.len() > MAX_VALUE {
                    "put_result rc=-1 msg=key_or_value_too_long".to_owned()
                } else {
                    self.values.insert(key.to_owned(), value.to_owned());
                    "put_result rc=0 msg=success".to_owned()
                }
            }
            "get" => match self.values.get(field("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found value=unknown".to_owned(),
            },
            _ => return Err("the command is not supported"),
        };
        Ok(Action::Reply(format!("cmd={reply}\n")))
    }

    fn enter_barrier(&mut self, rank: usize) -> Action {
        self.stages[rank] = Stage::InBarrier;
        self.in_barrier += 1;
        if self.in_barrier < self.stages.len() {
            return Action::Wait;
        }
        self.in_barrier = 0;
        self.stages.fill(Stage::Initialized);
        Action::ReplyToAll("cmd=barrier_out\n")
    }
}
