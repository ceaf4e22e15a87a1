//! Algorithms that move data without combining it.

use farside_transport::LocalSpan;

use super::plan::{Partition, Plan, doublings, place, wrap};
use super::schedule::Step;
use crate::message::Data;
use crate::{Group, Result};

/// From this many bytes a rank, a broadcast is scattered and then gathered by all, so that no rank
/// sends it more than twice over.
const SCATTERED_BROADCAST_BYTES: usize = 64 << 10;
/// How many peers an all-to-all exchange deals with at a time.
const PEERS_AT_ONCE: usize = 32;

impl Plan<'_> {
    /// Dissemination: after each round a rank has heard, at some remove, from twice as many.
    #[inline]
    pub(super) fn barrier(&mut self, team: &Group) {
        let (me, size) = place(team);
        for distance in doublings(size) {
            self.push(Step::Send(team.world_rank(wrap(me + distance, size)), Data::empty()));
            let from = team.world_rank(wrap(me + size - distance, size));
            self.push(Step::Receive(from, Data::empty()));
            self.wait();
        }
    }

    pub(crate) fn broadcast(&mut self, team: &Group, data: Data, root: usize) -> Result<()> {
        let (me, size) = place(team);
        if size <= 4 || data.len() / size < SCATTERED_BROADCAST_BYTES {
            self.down_tree(team, root, |_, _| [data.clone()]);
            return Ok(());
        }
        let whole = if me == root { self.packed(data.clone())? } else { self.workspace(&data)? };
        let shares = Partition::even(whole.len, 1, size);
        self.down_tree(team, root, |first, count| {
            shares.arcs(first, count).map(|arc| shares.blocks(whole, arc).into())
        });
        // The root's buffer may be read-only, and it has every block already.
        self.circulate(team, whole, &shares, Some(root));
        if me == root { Ok(()) } else { self.copy(data, whole) }
    }

    /// Passes data down a binomial tree. `subtree` gives what is for so many ranks from a first.
    fn down_tree<Pieces: IntoIterator<Item = Data>>(
        &mut self,
        team: &Group,
        root: usize,
        subtree: impl Fn(usize, usize) -> Pieces,
    ) {
        let (me, size) = place(team);
        let from_root = wrap(me + size - root, size);
        let reach = if me == root { size } else { 1 << from_root.trailing_zeros() };
        let members = reach.min(size - from_root);
        if me != root {
            for piece in subtree(me, members) {
                self.receive(team, wrap(me + size - reach, size), piece);
            }
            self.wait();
        }
        for distance in doublings(members).rev() {
            let child = wrap(me + distance, size);
            for piece in subtree(child, distance.min(members - distance)) {
                self.send(team, child, piece);
            }
        }
    }

    /// Gives every rank all blocks of `whole`, of which each has its own at first. Each round
    /// doubles what a rank has, and no block reaches it twice. The rank `sated` is sent nothing.
    #[inline]
    pub(super) fn circulate(
        &mut self,
        team: &Group,
        whole: LocalSpan,
        shares: &Partition,
        sated: Option<usize>,
    ) {
        let (me, size) = place(team);
        for distance in doublings(size) {
            let count = distance.min(size - distance);
            let (to, from) = (wrap(me + size - distance, size), wrap(me + distance, size));
            if sated != Some(to) {
                for arc in shares.arcs(me, count) {
                    self.send(team, to, shares.blocks(whole, arc));
                }
            }
            if sated != Some(me) {
                for arc in shares.arcs(from, count) {
                    self.receive(team, from, shares.blocks(whole, arc));
                }
            }
            self.wait();
        }
    }

    /// Sends each of `peers` its block and receives one from each, directly. Ranks start with
    /// different peers, so that none is everyone's first.
    pub(super) fn exchange(
        &mut self,
        peers: &Group,
        me: usize,
        outgoing: impl Fn(usize) -> Result<Data>,
        incoming: impl Fn(usize) -> Result<Data>,
    ) -> Result<()> {
        let (size, is_member) = (peers.size(), peers.rank().is_some());
        for distance in usize::from(is_member)..size {
            let (to, from) = ((me + distance) % size, (me + size - distance) % size);
            self.send(peers, to, outgoing(to)?);
            self.receive(peers, from, incoming(from)?);
            // Between two groups, the ranks' rounds do not pair up.
            if is_member && distance % PEERS_AT_ONCE == 0 {
                self.wait();
            }
        }
        if is_member { self.copy(incoming(me)?, outgoing(me)?) } else { Ok(()) }
    }
}
