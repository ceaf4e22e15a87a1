//! `farside run`: what becomes of the ranks' output.

use farside_tests::Run;

use crate::launch::{ranks, within};

#[test]
fn lines_written_in_pieces_stay_whole() {
    let script = r#"for _ in {1..300}; do for _ in {1..9}; do printf $PMI_RANK; done; echo; done"#;
    let expected: Vec<_> = (0..4 * 300).map(|line| (line / 300).to_string().repeat(9)).collect();
    assert_eq!(ranks(4, script).run().sorted_lines(), expected);
}

#[test]
fn slow_lines_and_long_lines_stay_whole() {
    let slow = ranks(3, "printf $PMI_RANK; sleep 0.3; echo $PMI_RANK").run();
    assert_eq!(slow.sorted_lines(), ["00", "11", "22"]);
    let long = ranks(3, r"head -c 300000 /dev/zero | tr '\0' $PMI_RANK; echo").run();
    assert!(long.sorted_lines() == ["0", "1", "2"].map(|rank| rank.repeat(300_000)));
}

#[test]
fn a_prompt_appears_and_does_not_silence_the_others() {
    let mut job =
        ranks(2, "if rank 0; then printf 'n? '; cat; else sleep 0.3; echo other; fi").start();
    job.wait_for(1, "n? ");
    job.wait_for(1, "other");
    job.finish().success();
}

#[test]
fn the_streams_stay_apart_or_in_order() {
    let mut job = ranks(1, "echo 1; echo 2 >&2; echo 3; printf 4 >&2; exit 1");
    let message = "farside: rank 0 exited with status 1\n";
    assert_eq!(within(r#""$@" 2>&1"#, &job).run().stdout, format!("1\n2\n3\n4\n{message}"));
    let apart = job.run();
    assert_eq!((&*apart.stdout, apart.stderr), ("1\n3\n", format!("2\n4\n{message}")));
}

#[test]
fn bytes_pass_unchanged_in_bounded_memory() {
    let data = r"head -c 200000000 /dev/zero; printf '\377\r\n\0'";
    let job = ranks(1, &format!("{data}; grep VmHWM /proc/$PPID/status >&2"));
    let outcome = within(&format!(r#"cmp <("$@") <({data})"#), &job).run();
    outcome.success();
    let kilobytes: usize = outcome.stderr.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kilobytes < 20_000, "{outcome}");
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let job = ranks(3, "trap '' PIPE; rank 0 && sleep 1000; while :; do echo line; done");
    let outcome = within(r#"set -o pipefail; "$@" | head -n 1"#, &job).run();
    assert_eq!(
        (outcome.status.code(), &*outcome.stdout, &*outcome.stderr),
        (Some(141), "line\n", "")
    );
}

#[test]
fn lost_output_is_a_failure() {
    let outcome = within(r#""$@" >/dev/full"#, &ranks(2, "echo line")).run();
    outcome.failure(1, "cannot write the ranks' output: No space left on device");
}

#[test]
fn a_stalled_reader_delays_neither_a_failure_nor_a_signal() {
    let job = ranks(2, "rank 0 && { sleep 0.2; exit 3; }; trap 'touch ended' TERM; yes");
    let line = r#"mkfifo pipe; "$@" >pipe & exec 9<pipe
        until [ -e ended ]; do sleep 0.05; done; kill $!; wait $!"#;
    within(line, &job).run().failure(3, "rank 0 exited with status 3");
}
