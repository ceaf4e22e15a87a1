//! Choosing a backend and connecting all ranks of a job with it.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use crate::bootstrap::Bootstrap;
use crate::mixed::Mixed;
use crate::ofi::{Ofi, OfiOptions};
use crate::placement::{Cpus, Seat};
use crate::shm::Shm;
use crate::system::{digest, fill_standard_streams};
use crate::{
    Backend, Error, ErrorKind, Identity, Rank, Result, Seed, Settings, Transport, console,
};

/// The default for a job on several machines. Within one there is no link to lose, and a rank that
/// is silent is more likely to be in a debugger.
const PEER_TIMEOUT: Duration = Duration::from_secs(60);

/// One rank's connected transport, and the launcher that it came from.
#[non_exhaustive]
pub struct Job {
    /// Reaches every rank.
    pub transport: Box<dyn Transport>,
    /// Knows this rank and the job's size.
    pub launcher: Box<dyn Bootstrap>,
    /// This machine has more ranks than cores, so a rank that waits should give way.
    pub crowded: bool,
    /// What the job was started with.
    pub settings: Settings,
    /// The ranks before and after this one, in a ring that changes node at every step where it can.
    pub neighbours: (Rank, Rank),
}

/// What each rank tells the others before any backend is open. Its shared settings follow, or why
/// it cannot join.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    /// Equal for ranks that can share memory.
    host: u64,
    version: u64,
    /// Equal for ranks that the launcher gave the same CPUs.
    cpus: u64,
    /// The job's secret, on rank 0's card alone.
    secret: u64,
    /// For a nasty job that was given none. Rank 0's counts.
    seed: u64,
    refuses: u64,
}

/// What each rank tells the others then. The list of its CPUs follows, and then its address or why
/// it has none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Opening {
    failed: u16,
    cpus_len: u16,
}

impl Job {
    /// A job on a transport that the caller has connected.
    pub fn new(transport: Box<dyn Transport>, launcher: Box<dyn Bootstrap>) -> Self {
        let neighbours = neighbours(launcher.rank(), 0..launcher.size());
        Self { transport, launcher, crowded: false, settings: Settings::default(), neighbours }
    }

    /// Collective: opens the backends that `settings` ask for, and connects all ranks. If one rank
    /// cannot, all fail with its reason.
    pub fn join(launcher: Box<dyn Bootstrap>, settings: &Settings) -> Result<Self> {
        Self::join_over(launcher, settings, built_in_network)
    }

    /// Takes the place of [`join`](Self::join) on a rank that cannot join, so that the others fail
    /// with its reason instead of waiting. Returns `why`.
    #[doc(hidden)]
    pub fn refuse(launcher: Result<Box<dyn Bootstrap>>, why: Error) -> Error {
        // Whatever else goes wrong, `why` is the first thing to put right.
        let _ = launcher.and_then(|mut launcher| {
            let mine = Card { refuses: 1, ..Card::new(launcher.rank())? };
            launcher.all_gather(&[bytemuck::bytes_of(&mine), why.to_string().as_bytes()].concat())
        });
        why
    }

    /// [`join`](Self::join), with `network` to open the backend that `settings` name, or the one
    /// between machines if they name none.
    #[doc(hidden)]
    pub fn join_over(
        launcher: Box<dyn Bootstrap>,
        settings: &Settings,
        network: impl FnOnce(&Identity, &Settings) -> Result<Box<dyn Transport>>,
    ) -> Result<Self> {
        Self::connect(launcher, settings, |identity, here| open(identity, settings, here, network))
    }

    /// [`join`](Self::join), with the backend that `open` gives for all traffic.
    pub fn join_on(
        launcher: Box<dyn Bootstrap>,
        settings: &Settings,
        open: impl FnOnce(&Identity) -> Result<Box<dyn Transport>>,
    ) -> Result<Self> {
        Self::connect(launcher, settings, |identity, _| open(identity))
    }

    /// `open` is told the ranks on this machine.
    fn connect(
        mut launcher: Box<dyn Bootstrap>,
        settings: &Settings,
        open: impl FnOnce(&Identity, &[Rank]) -> Result<Box<dyn Transport>>,
    ) -> Result<Self> {
        fill_standard_streams();
        let cards = exchange_cards(&mut *launcher, settings)?;
        let mut identity = Identity::new(launcher.rank(), launcher.size(), cards[0].secret);
        let here: Vec<Rank> = (0..identity.size)
            .filter(|&peer| cards[peer].host == cards[identity.rank].host)
            .collect();
        identity.job = launcher.job().into();
        identity.one_host = here.len() == identity.size;
        identity.local_rank = here.partition_point(|&peer| peer < identity.rank);
        identity.local_size = here.len();

        let bound = settings.binding.apply(seat(&identity, &here, &cards));
        let opened = bound.and_then(|()| open(&identity, &here));
        let rest = opened.as_ref().map_or_else(|why| why.to_string().into(), |open| open.address());
        let cpus = Cpus::allowed().to_string();
        let mine = Opening { failed: opened.is_err().into(), cpus_len: cpus.len() as u16 };
        let notes =
            launcher.all_gather(&[bytemuck::bytes_of(&mine), cpus.as_bytes(), &rest].concat());
        let (mut transport, notes) = (opened?, notes?);

        let openings = notes.iter().enumerate().map(|(peer, note)| {
            Opening::read(note).map(|(cpus, address)| (cpus, (peer, address))).map_err(|why| {
                let why = String::from_utf8_lossy(why);
                Error::new(ErrorKind::Unavailable, format_args!("rank {peer} failed: {why}"))
            })
        });
        let (cpus, peers): (Vec<_>, Vec<_>) = openings.collect::<Result<_>>()?;
        transport.connect(&peers)?;
        let crowded = is_crowded(here.iter().map(|&peer| cpus[peer]));
        let mut settings = settings.clone();
        if let (Some(Seed::Any), seed) = (settings.nasty, cards[0].seed) {
            settings.nasty = Some(Seed::Given(seed));
            if identity.rank == 0 {
                console::tell(&format!(
                    "farside: to repeat this run, use --nasty={seed} or FARSIDE_NASTY={seed}\n"
                ));
            }
        }
        // A vendor's library looks after its own links. The race checker silences its rank while a
        // report waits for whoever reads the output.
        if !identity.one_host && settings.backend != Some(Backend::Mpi) && settings.check.is_none()
        {
            settings.peer_timeout.get_or_insert(PEER_TIMEOUT);
        }
        let nodes = cards.iter().enumerate().map(|(peer, card)| (card.host, settings.group(peer)));
        let neighbours = neighbours(identity.rank, nodes);
        Ok(Self { transport, launcher, crowded, settings, neighbours })
    }
}

impl Opening {
    /// A rank's CPUs and address, or why it has none.
    fn read(note: &[u8]) -> Result<(&[u8], &[u8]), &[u8]> {
        let cut = b"its message is cut".as_slice();
        let (opening, rest) = split::<Self>(note).ok_or(cut)?;
        let (cpus, rest) = rest.split_at_checked(opening.cpus_len.into()).ok_or(cut)?;
        if opening.failed == 0 { Ok((cpus, rest)) } else { Err(rest) }
    }
}

fn seat(identity: &Identity, here: &[Rank], cards: &[Card]) -> Seat {
    let sharers = || here.iter().filter(|&&peer| cards[peer].cpus == cards[identity.rank].cpus);
    let sharer = sharers().take_while(|&&peer| peer < identity.rank).count();
    Seat { local_rank: identity.local_rank, sharer, sharers: sharers().count() }
}

/// The ring takes the first rank of every node, then the second of each, and so on. `nodes` has
/// each rank's node.
fn neighbours(rank: Rank, nodes: impl Iterator<Item = impl Hash + Eq>) -> (Rank, Rank) {
    let mut seen = HashMap::new();
    let mut ring = Vec::from_iter(nodes.enumerate().map(|(peer, node)| {
        let (first, count) = seen.entry(node).or_insert((peer, 0));
        *count += 1;
        (*count, *first, peer)
    }));
    let own = ring[rank];
    ring.sort_unstable();
    let place = ring.partition_point(|other| *other < own);
    let after = |steps: usize| ring[(place + steps) % ring.len()].2;
    (after(ring.len() - 1), after(1))
}

/// Whether ranks that have these `lists` of CPUs outnumber the CPUs.
fn is_crowded<'a>(lists: impl ExactSizeIterator<Item = &'a [u8]>) -> bool {
    let ranks = lists.len();
    let lists = lists.filter_map(|list| str::from_utf8(list).ok()?.parse::<Cpus>().ok());
    ranks > lists.flat_map(|cpus| cpus.numbers().to_vec()).collect::<BTreeSet<_>>().len()
}

/// Fails on every rank if any two do not fit together.
fn exchange_cards(launcher: &mut dyn Bootstrap, settings: &Settings) -> Result<Vec<Card>> {
    let (rank, shared) = (launcher.rank(), settings.shared());
    let mine = Card::new(rank)?;
    let notes = launcher.all_gather(&[bytemuck::bytes_of(&mine), shared.as_bytes()].concat())?;
    let describe = |settings: &[u8]| match settings {
        [] => "the defaults".into(),
        _ => String::from_utf8_lossy(settings).into_owned(),
    };
    let cards = notes.iter().enumerate().map(|(peer, note)| {
        let why = match split::<Card>(note).filter(|(card, _)| card.version == mine.version) {
            Some((card, why)) if card.refuses != 0 => {
                format!("rank {peer} failed: {}", String::from_utf8_lossy(why))
            }
            Some((card, theirs)) if theirs == shared.as_bytes() => return Ok(card),
            Some((_, theirs)) => format!(
                "rank {rank} has {}, but rank {peer} has {}; give every rank the same settings",
                describe(shared.as_bytes()),
                describe(theirs)
            ),
            None => format!(
                "ranks {rank} and {peer} run different versions of Farside; build them with one"
            ),
        };
        Err(Error::new(ErrorKind::Invalid, why))
    });
    cards.collect()
}

fn split<T: Pod>(note: &[u8]) -> Option<(T, &[u8])> {
    let (head, rest) = note.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(head), rest))
}

/// `here` are the ranks on this machine.
fn open(
    identity: &Identity,
    settings: &Settings,
    here: &[Rank],
    network: impl FnOnce(&Identity, &Settings) -> Result<Box<dyn Transport>>,
) -> Result<Box<dyn Transport>> {
    // A caller may have changed them since they were read, as one that adopts a communicator does.
    settings.validate()?;
    let mut near = vec![false; identity.size];
    here.iter()
        .for_each(|&peer| near[peer] = settings.group(peer) == settings.group(identity.rank));
    match (settings.named_backend(), near.iter().position(|near| !near)) {
        (Some(Backend::Shm), Some(far)) => Err(Error::new(
            ErrorKind::Invalid,
            format_args!(
                "the backend 'shm' cannot join ranks {} and {far}, which are on different machines",
                identity.rank
            ),
        )),
        (Some(named), _) if named != Backend::Shm && settings.ranks_per_node.is_none() => {
            network(identity, settings)
        }
        (_, None) => Ok(Box::new(Shm::open(identity)?)),
        _ => Ok(Box::new(Mixed::new(Shm::open(identity)?, network(identity, settings)?, near))),
    }
}

fn built_in_network(identity: &Identity, settings: &Settings) -> Result<Box<dyn Transport>> {
    if let Some(backend @ (Backend::Verbs | Backend::Mpi)) = settings.backend {
        let why = format_args!(
            "this program was built without the backend '{backend}'; build Farside with its cargo \
             feature `{backend}`"
        );
        return Err(Error::new(ErrorKind::Unavailable, why));
    }
    Ok(Box::new(Ofi::open(identity, &OfiOptions::from(settings))?))
}

impl Card {
    fn new(rank: Rank) -> Result<Self> {
        // `shm` meets over abstract sockets, which belong to a network namespace.
        let boot = match std::fs::read("/proc/sys/kernel/random/boot_id") {
            Err(why) if matches!(why.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(Error::os("tell which machine this is", why));
            }
            boot => boot.ok(),
        };
        let namespace = std::fs::read_link("/proc/self/ns/net").ok();
        Ok(Self {
            host: digest((boot, namespace, rustix::system::uname().nodename())),
            version: digest(env!("CARGO_PKG_VERSION")),
            cpus: digest(Cpus::allowed()),
            secret: if rank == 0 { crate::random_word()? } else { 0 },
            seed: 1 + crate::random_word()? % 999_999_999,
            refuses: 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ring_has_every_rank_and_changes_node_where_it_can() {
        for (nodes, ring) in [
            ("a", &[0][..]),
            ("aaa", &[0, 1, 2]),
            ("aabbcc", &[0, 2, 4, 1, 3, 5]),
            ("abba", &[0, 1, 3, 2]),
            ("aaab", &[0, 3, 1, 2]),
        ] {
            for (&rank, &next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
                assert_eq!(neighbours(rank, nodes.chars()).1, next, "{nodes}");
                assert_eq!(neighbours(next, nodes.chars()).0, rank, "{nodes}");
            }
        }
    }
}
