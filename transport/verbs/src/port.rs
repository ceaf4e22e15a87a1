//! The ports of this machine.
#![allow(unsafe_code)]

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::{fs, io, slice};

use ibverbs_sys::{self as sys, ibv_port_state};

use crate::handle::{Handle, status, text};
use crate::queues;

/// The vendor that Soft-RoCE reports.
const SOFT_ROCE: u32 = 0xff_ffff;
/// `IBV_QPF_GRH_REQUIRED`, of a port's flags.
const NEEDS_GLOBAL_ROUTE: u8 = 1;
/// A bit of a partition key. The others name the partition, and are zero in an empty entry.
const FULL_MEMBER: u16 = 0x8000;

/// An open adapter.
pub(crate) struct Device {
    pub(crate) context: Handle<sys::ibv_context>,
    pub(crate) limits: sys::ibv_device_attr,
    name: String,
    pub(crate) sysfs: PathBuf,
}

impl Device {
    /// Whether the kernel's own code plays the adapter.
    pub(crate) fn is_software(&self) -> bool {
        self.limits.vendor_id == SOFT_ROCE
    }
}

/// An entry of a port's table of addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gid {
    pub(crate) index: u8,
    pub(crate) address: Ipv6Addr,
    kind: sys::ibv_gid_type,
}

impl Gid {
    /// Only RoCE v2 is routed, and only between addresses that are not link-local.
    fn reach(&self) -> impl Ord + use<> {
        let ipv4 = self.address.to_ipv4_mapped();
        let is_local = ipv4.map_or(self.address.is_unicast_link_local(), |ip| ip.is_link_local());
        (self.kind == sys::IBV_GID_TYPE_ROCE_V2, !is_local, ipv4.is_some())
    }

    /// The first of those that reach furthest.
    fn best(table: &[Self]) -> Option<Self> {
        table.iter().copied().rev().max_by_key(Self::reach)
    }
}

/// A port that is up.
pub(crate) struct Port {
    pub(crate) device: Rc<Device>,
    pub(crate) number: u8,
    pub(crate) attributes: sys::ibv_port_attr,
    pub(crate) gid: Gid,
    /// An index into its table of partition keys.
    pub(crate) partition: u16,
    /// In Gb/s.
    pub(crate) rate: u32,
}

impl Port {
    pub(crate) fn is_ethernet(&self) -> bool {
        u32::from(self.attributes.link_layer) == sys::IBV_LINK_LAYER_ETHERNET
    }

    /// Whether a LID is not enough to address a packet, even within the subnet.
    pub(crate) fn needs_global_route(&self) -> bool {
        self.is_ethernet() || self.attributes.flags & NEEDS_GLOBAL_ROUTE != 0
    }

    pub(crate) fn name(&self) -> String {
        format!("{}:{}", self.device.name, self.number)
    }
}

impl Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Gid { index, address, kind } = self.gid;
        match kind {
            _ if !self.is_ethernet() => write!(f, "InfiniBand, LID {}", self.attributes.lid)?,
            sys::IBV_GID_TYPE_ROCE_V2 => f.write_str("RoCE v2")?,
            _ => f.write_str("RoCE v1")?,
        }
        let mtu = 128 << self.attributes.active_mtu;
        write!(f, ", GID {index} ({}), MTU {mtu}, ", address.to_canonical())?;
        match self.device.is_software() {
            true => f.write_str("in software")?,
            false => write!(f, "{} Gb/s", self.rate)?,
        }
        match self.device.limits.atomic_cap {
            sys::IBV_ATOMIC_NONE => f.write_str(", no atomics"),
            _ => f.write_str(", atomics"),
        }
    }
}

/// A port, or a device whose ports cannot be seen.
pub(crate) struct Found {
    pub(crate) device: String,
    pub(crate) number: Option<u8>,
    /// Or the rest of a sentence about it, with the cause and the fix.
    pub(crate) port: Result<Port, String>,
}

impl Found {
    pub(crate) fn name(&self) -> String {
        self.number.map_or(self.device.clone(), |number| format!("{}:{number}", self.device))
    }
}

/// Every port, with the GID at `gid_index` or else its best.
pub(crate) fn find(gid_index: Option<u8>) -> Vec<Found> {
    let (mut found, mut count) = (Vec::new(), 0);
    // SAFETY: it writes `count` alone.
    let list = unsafe { sys::ibv_get_device_list(&mut count) };
    if list.is_null() {
        return found;
    }
    // SAFETY: the list has `count` devices until it is freed.
    for &device in unsafe { slice::from_raw_parts(list, count as usize) } {
        // SAFETY: the device is listed, and the library ends its name with a zero.
        let (name, opened) = unsafe { (text((*device).name.as_ptr()), open(device)) };
        match opened {
            Ok(device) => found.extend((1..=device.limits.phys_port_cnt).map(|number| Found {
                device: name.clone(),
                number: Some(number),
                port: examine(&device, number, gid_index),
            })),
            Err(fault) => found.push(Found { device: name, number: None, port: Err(fault) }),
        }
    }
    // SAFETY: open devices outlive the list, and no other is used again.
    unsafe { sys::ibv_free_device_list(list) };
    found.sort_by_key(Found::name);
    found
}

/// # Safety
/// `device` is in a list that has not been freed.
unsafe fn open(device: *mut sys::ibv_device) -> Result<Rc<Device>, String> {
    let refused = |cause| format!("cannot be opened ({cause}): check access to /dev/infiniband");
    // SAFETY: the caller's promise. The context is new, and the query writes `limits` alone.
    unsafe {
        if (*device).transport_type != sys::IBV_TRANSPORT_IB {
            return Err("is neither InfiniBand nor RoCE: use the backend 'ofi'".into());
        }
        let (name, sysfs) = (text((*device).name.as_ptr()), text((*device).ibdev_path.as_ptr()));
        let context = Handle::new(sys::ibv_open_device(device), sys::ibv_close_device);
        let (context, mut limits) = (context.map_err(refused)?, sys::ibv_device_attr::default());
        status(sys::ibv_query_device(context.get(), &mut limits)).map_err(refused)?;
        if !queues::fit(&limits) {
            return Err(
                "has no shared receive queue, or too short queues: use the backend 'ofi'".into()
            );
        }
        Ok(Rc::new(Device { context, limits, name, sysfs: sysfs.into() }))
    }
}

fn examine(device: &Rc<Device>, number: u8, gid_index: Option<u8>) -> Result<Port, String> {
    let mut attributes = sys::ibv_port_attr::default();
    // SAFETY: the device is open, and the exported call fills in the start of the structure.
    status(unsafe {
        sys::ibv_query_port(device.context.get(), number, (&raw mut attributes).cast())
    })
    .map_err(|cause| {
        format!("does not answer ({cause}): see `ibv_devinfo` and the kernel's log")
    })?;
    let is_ethernet = u32::from(attributes.link_layer) == sys::IBV_LINK_LAYER_ETHERNET;
    match attributes.state {
        ibv_port_state::IBV_PORT_ACTIVE => Ok(()),
        _ if is_ethernet => {
            Err("is down: check the cable, and bring its interface up (`rdma link`)")
        }
        ibv_port_state::IBV_PORT_DOWN => Err("is down: check the cable and the switch (`ibstat`)"),
        _ => Err("has a link but is not active: start a subnet manager, such as opensm"),
    }?;
    let table = gids(device, number, attributes.gid_tbl_len)
        .map_err(|cause| format!("does not give its GIDs ({cause}): see `ibv_devinfo -v`"))?;
    let gid = match gid_index {
        None => Gid::best(&table).ok_or("has no GID: give its interface an IP address")?,
        Some(index) => table.iter().copied().find(|gid| gid.index == index).ok_or_else(|| {
            let indices: Vec<_> = table.iter().map(|gid| gid.index).collect();
            format!("has no GID {index}: FARSIDE_DEVICE may name one of {indices:?}")
        })?,
    };
    // Such as "2.5 Gb/sec (1X SDR)".
    let rate = fs::read_to_string(device.sysfs.join(format!("ports/{number}/rate"))).ok();
    let rate = rate.and_then(|rate| rate.split([' ', '.']).next()?.parse().ok()).unwrap_or(0);
    let keys = (0..attributes.pkey_tbl_len).map(|index| partition_key(device, number, index));
    let partition = best_partition(keys);
    Ok(Port { device: device.clone(), number, attributes, gid, partition, rate })
}

/// An entry that cannot be read counts as empty.
fn partition_key(device: &Device, port: u8, index: u16) -> u16 {
    let mut key = 0;
    // SAFETY: the device is open, and the call writes `key` alone.
    unsafe { sys::ibv_query_pkey(device.context.get(), port, index.into(), &mut key) };
    u16::from_be(key)
}

/// The first partition of which a port with these `keys` is a full member. Limited members cannot
/// talk to each other, and a partitioned fabric makes its nodes just that in the default partition.
fn best_partition(mut keys: impl Iterator<Item = u16>) -> u16 {
    keys.position(|key| key > FULL_MEMBER).unwrap_or(0) as u16
}

fn gids(device: &Device, port: u8, table_len: i32) -> io::Result<Vec<Gid>> {
    let room = table_len as usize * usize::from(device.limits.phys_port_cnt);
    // The ports of one adapter may have tables of different lengths.
    let mut entries = vec![sys::ibv_gid_entry::default(); room.max(1024)];
    let (at, size) = (entries.as_mut_ptr(), size_of::<sys::ibv_gid_entry>());
    // SAFETY: the device is open, and there is room for as many entries as the call is told.
    let count =
        unsafe { sys::_ibv_query_gid_table(device.context.get(), at, entries.len(), 0, size) };
    let count = usize::try_from(count).map_err(|_| io::Error::from_raw_os_error(-count as i32))?;
    let gid = |entry: &sys::ibv_gid_entry| {
        // SAFETY: both views of a GID are plain bytes.
        let address = unsafe { entry.gid.raw }.into();
        Some(Gid { index: entry.gid_index.try_into().ok()?, address, kind: entry.gid_type })
    };
    let of_port = entries[..count].iter().filter(|entry| entry.port_num == u32::from(port));
    Ok(of_port.filter_map(gid).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gid_that_reaches_furthest_is_chosen() {
        let (v1, v2) = (sys::IBV_GID_TYPE_ROCE_V1, sys::IBV_GID_TYPE_ROCE_V2);
        let addresses = ["fe80::1", "::ffff:169.254.0.1", "fd00::1", "::ffff:10.0.0.1"];
        let entries = addresses.iter().flat_map(|address| [(address, v1), (address, v2)]);
        let mut table: Vec<_> = (0..)
            .zip(entries)
            .map(|(index, (address, kind))| Gid { index, address: address.parse().unwrap(), kind })
            .collect();
        table.push(Gid { index: 8, ..table[7] });
        let best = |len| Gid::best(&table[..len]).map(|gid| gid.index);
        assert_eq!(
            [0, 1, 2, 6, 7, 9].map(best),
            [None, Some(0), Some(1), Some(5), Some(5), Some(7)]
        );
    }

    #[test]
    fn a_partition_with_full_membership_is_chosen() {
        let best = |keys: &[u16]| best_partition(keys.iter().copied());
        assert_eq!(best(&[0xffff, 0x8001]), 0);
        assert_eq!(best(&[0x7fff, 0x8000, 0, 0x8002, 0x8003]), 3);
        assert_eq!(best(&[0x7fff, 0]), 0);
    }
}
