use super::*;

fn read(variables: &[(&str, &str)]) -> Result<Settings, String> {
    let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
    Settings::from_variables(variables).map_err(|error| error.to_string())
}

#[test]
fn values_are_read_as_people_type_them() {
    let settings = read(&[
        ("FARSIDE_BACKEND", " OFI\r"),
        ("FARSIDE_PROVIDER", "TCP"),
        ("FARSIDE_RANKS_PER_NODE", " 2"),
        ("FARSIDE_LIBFABRIC", ""),
        ("FARSIDE_DEADLOCK_TIMEOUT", "1.5 s"),
        ("FARSIDE_SYNCHRONOUS_SENDS", "Yes"),
        ("FARSIDE_NASTY", " 1\n"),
        ("FARSIDE_PEER_TIMEOUT", "Off"),
        ("PATH", "/bin"),
    ]);
    let expected = Settings {
        backend: Some(Backend::Ofi),
        provider: Some("tcp".into()),
        ranks_per_node: NonZeroUsize::new(2),
        deadlock_timeout: Some(Duration::from_millis(1500)),
        peer_timeout: Some(Duration::ZERO),
        synchronous_sends: true,
        nasty: Some(Seed::Given(1)),
        ..Settings::default()
    };
    assert_eq!(settings, Ok(expected));
}

#[test]
fn mistakes_get_the_nearest_valid_word() {
    for (variables, wanted) in [
        (&[("FARSIDE_BAKEND", "shm")][..], "the nearest is FARSIDE_BACKEND"),
        (&[("FARSIDE_BACKEND", "smh")], "the nearest is 'shm'"),
        (&[("FARSIDE_BACKEND", "tcp")], "the backend 'ofi'"),
        (&[("FARSIDE_ACCUMULATE", "orign")], "the nearest is 'origin'"),
        (&[("FARSIDE_CHECK", "trp")], "the nearest is 'trap'"),
        (&[("FARSIDE_DEADLOCK_TIMEOUT", "1,5")], "'1,5' is not a time"),
        (&[("FARSIDE_DEADLOCK_TIMEOUT", "-1")], "'-1' is not a time"),
        (&[("FARSIDE_PEER_TIMEOUT", "60ms")], "a time from a second to a year"),
        (&[("FARSIDE_NASTY", "-1")], "'-1' is not a seed"),
        (&[("FARSIDE_NASTY", "18446744073709551616")], "from 0 to 18446744073709551615"),
        (&[("FARSIDE_RANKS_PER_NODE", "0")], "'0' is not a whole number above zero"),
        (&[("FARSIDE_BACKEND", "shm"), ("FARSIDE_PROVIDER", "tcp")], "needs the backend 'ofi'"),
        (&[("FARSIDE_BACKEND", "mpi"), ("FARSIDE_RANKS_PER_NODE", "2")], "no ranks per node"),
    ] {
        let message = read(variables).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}
