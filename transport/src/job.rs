//! Choosing a backend and connecting all ranks of a job with it.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytemuck::{Pod, Zeroable};

use crate::bootstrap::Bootstrap;
use crate::mixed::Mixed;
use crate::ofi::{Ofi, OfiOptions};
use crate::shm::Shm;
use crate::{Backend, Error, ErrorKind, Identity, Rank, Result, Settings, Transport};

/// One rank's connected transport, and the launcher that it came from.
#[non_exhaustive]
pub struct Job {
    /// Reaches every rank.
    pub transport: Box<dyn Transport>,
    /// Knows this rank and the job's size.
    pub launcher: Box<dyn Bootstrap>,
    /// This machine has more ranks than cores, so a rank that waits should give way.
    pub crowded: bool,
}

/// What each rank tells the others before any backend is open.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    /// Equal for ranks that can share memory.
    host: u64,
    /// Equal for ranks whose settings and versions fit together.
    choices: u64,
    /// Rank 0's becomes the job's secret.
    random: u64,
    /// The cores that the rank may run on, folded onto 512.
    cores: [u64; 8],
}

impl Job {
    /// A job on a transport that the caller has connected.
    pub fn new(transport: Box<dyn Transport>, launcher: Box<dyn Bootstrap>) -> Self {
        Self { transport, launcher, crowded: false }
    }

    /// Collective: opens the backends that `settings` ask for, and connects all ranks.
    pub fn join(mut launcher: Box<dyn Bootstrap>, settings: &Settings) -> Result<Self> {
        let (rank, size) = (launcher.rank(), launcher.size());
        let mine = Card::new(settings)?;
        let cards = launcher.all_gather(bytemuck::bytes_of(&mine))?;
        let cards = cards.iter().enumerate().map(|(peer, card)| {
            let card = bytemuck::try_pod_read_unaligned::<Card>(card).ok();
            card.filter(|card| card.choices == mine.choices).ok_or_else(|| {
                let why = "run different versions of Farside or have different FARSIDE_* settings";
                Error::new(ErrorKind::Invalid, format_args!("ranks {rank} and {peer} {why}"))
            })
        });
        let cards = cards.collect::<Result<Vec<_>>>()?;

        let mut identity = Identity::new(rank, size, cards[0].random);
        identity.job = launcher.job().into();
        identity.one_host = cards.iter().all(|card| card.host == mine.host);
        let mut transport = open(&identity, settings, &cards)?;
        let addresses = launcher.all_gather(&transport.address())?;
        let peers: Vec<_> = addresses.iter().map(Vec::as_slice).enumerate().collect();
        transport.connect(&peers)?;
        Ok(Self { transport, launcher, crowded: is_crowded(&cards, mine.host) })
    }
}

fn open(identity: &Identity, settings: &Settings, cards: &[Card]) -> Result<Box<dyn Transport>> {
    let per_node = settings.ranks_per_node.map_or(usize::MAX, usize::from);
    let node = |rank: Rank| (cards[rank].host, rank / per_node);
    let near: Vec<bool> =
        (0..identity.size).map(|peer| node(peer) == node(identity.rank)).collect();
    let named = settings.backend.or(settings.provider.as_ref().map(|_| Backend::Ofi));
    match (named, near.iter().position(|near| !near)) {
        (Some(Backend::Ofi), _) if settings.ranks_per_node.is_none() => network(identity, settings),
        (_, None) => Ok(Box::new(Shm::open(identity)?)),
        (Some(Backend::Shm), Some(far)) => Err(Error::new(
            ErrorKind::Invalid,
            format_args!(
                "the backend 'shm' cannot join ranks {} and {far}, which are on different machines",
                identity.rank
            ),
        )),
        _ => Ok(Box::new(Mixed::new(Shm::open(identity)?, network(identity, settings)?, near))),
    }
}

fn network(identity: &Identity, settings: &Settings) -> Result<Box<dyn Transport>> {
    let (provider, library) = (settings.provider.clone(), settings.libfabric.clone());
    Ok(Box::new(Ofi::open(identity, &OfiOptions { provider, library })?))
}

fn is_crowded(cards: &[Card], host: u64) -> bool {
    let here = || cards.iter().filter(|card| card.host == host);
    let cores = (0..8).map(|word| here().fold(0, |all, card| all | card.cores[word]).count_ones());
    here().count() > cores.sum::<u32>() as usize
}

impl Card {
    fn new(settings: &Settings) -> Result<Self> {
        let Settings { backend, provider, ranks_per_node, libfabric: _ } = settings;
        let allowed = rustix::thread::sched_getaffinity(None).unwrap_or_default();
        let mut cores = [0; 8];
        for core in (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            cores[core / 64 % 8] |= 1 << (core % 64);
        }
        // `shm` meets over abstract sockets, which belong to a network namespace.
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
        let namespace = std::fs::read_link("/proc/self/ns/net").ok();
        Ok(Self {
            host: digest((boot, namespace, rustix::system::uname().nodename())),
            choices: digest((env!("CARGO_PKG_VERSION"), backend, provider, ranks_per_node)),
            random: crate::random_word()?,
            cores,
        })
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
