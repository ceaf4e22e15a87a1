//! Chooses the port that a rank uses, or says why there is none.

use farside_transport::{Error, ErrorKind, Identity, Result, placement};

use crate::port::{Found, Port, find};

const NO_DEVICE: &str = "this machine has no InfiniBand or RoCE device. Check that `ibv_devinfo` lists \
     one: it needs the adapter's kernel driver, ib_uverbs, /dev/infiniband and rdma-core's \
     providers. Otherwise use the backend 'ofi'";

impl Port {
    /// An Ethernet port beside an InfiniBand one, or a slow one beside a fast one, is for management.
    fn merit(&self) -> impl Ord + use<> {
        (!self.device.is_software(), !self.is_ethernet(), self.rate)
    }

    /// What tells one InfiniBand subnet from another. Many keep the default prefix, so the address
    /// of the manager counts too. RoCE is routed, and all its ports are taken to be on one network.
    fn subnet(&self) -> Option<(u128, u16)> {
        (!self.is_ethernet()).then(|| (self.gid.address.to_bits() >> 64, self.attributes.sm_lid))
    }

    /// The port that `wanted` names, or the best that is near this rank.
    pub(crate) fn choose(identity: &Identity, wanted: Option<&str>) -> Result<Self> {
        let wish = wanted.map(Wish::parse).transpose()?.unwrap_or_default();
        let found = find(wish.gid);
        let names: Vec<_> = found.iter().map(Found::name).collect();
        let (mut ports, mut faults) = (Vec::new(), Vec::new());
        for found in found.into_iter().filter(|found| wish.admits(found)) {
            let name = found.name();
            match found.port {
                Ok(port) => ports.push(port),
                Err(fault) => faults.push(format!("{name} {fault}")),
            }
        }
        let Some(best) = ports.iter().map(Self::merit).max() else {
            let why = match wanted {
                _ if names.is_empty() => NO_DEVICE.into(),
                Some(wanted) if faults.is_empty() => format!(
                    "FARSIDE_DEVICE names '{wanted}', but this machine's ports are {}",
                    names.join(", ")
                ),
                _ => faults.join("; "),
            };
            let message = format_args!("the backend 'verbs' has no port to use: {why}");
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        ports.retain(|port| port.merit() == best);
        // Ranks that spread over separate rails, or over a network for storage, could not meet.
        keep_commonest(&mut ports, Self::subnet);
        let folders: Vec<_> =
            ports.iter().map(|port| Some(port.device.sysfs.join("device"))).collect();
        Ok(ports.swap_remove(placement::nearest(&folders, identity)))
    }
}

/// Keeps the `items` that have the commonest `key`, or the first of the commonest.
fn keep_commonest<T, K: PartialEq>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let count = |wanted: &K| items.iter().filter(|item| key(item) == *wanted).count();
    if let Some(commonest) = items.iter().rev().map(&key).max_by_key(count) {
        items.retain(|item| key(item) == commonest);
    }
}

/// `DEVICE[:PORT[:GID]]`.
#[derive(Debug, Default, PartialEq)]
struct Wish<'a> {
    device: Option<&'a str>,
    port: Option<u8>,
    gid: Option<u8>,
}

impl<'a> Wish<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        // `rdma link` prints a port as mlx5_0/1.
        let mut fields = text.split([':', '/']).map(str::trim);
        let device = fields.next().filter(|name| !name.is_empty());
        let numbers: Option<Vec<u8>> = fields.map(|field| field.parse().ok()).collect();
        match numbers {
            Some(numbers) if device.is_some() && numbers.len() <= 2 => {
                Ok(Self { device, port: numbers.first().copied(), gid: numbers.get(1).copied() })
            }
            _ => Err(Error::new(
                ErrorKind::Invalid,
                format_args!(
                    "FARSIDE_DEVICE: '{text}' is not one DEVICE[:PORT[:GID-INDEX]], such as mlx5_0:1"
                ),
            )),
        }
    }

    fn admits(&self, found: &Found) -> bool {
        self.device.is_none_or(|name| name.eq_ignore_ascii_case(&found.device))
            && self.port.zip(found.number).is_none_or(|(wanted, number)| wanted == number)
    }
}

pub(crate) fn survey() -> Vec<String> {
    let line = |found: Found| match &found.port {
        Ok(port) => format!("{} is up: {port}", found.name()),
        Err(fault) => format!("{} {fault}", found.name()),
    };
    let lines: Vec<_> = find(None).into_iter().map(line).collect();
    if lines.is_empty() { vec![NO_DEVICE.into()] } else { lines }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_spread_over_the_ports_of_one_subnet() {
        let kept = |mut ports: Vec<&'static str>| {
            keep_commonest(&mut ports, |port| port.as_bytes()[0]);
            ports
        };
        assert_eq!(kept(vec!["a0", "b0"]), ["a0"]);
        assert_eq!(kept(vec!["a0", "b0", "a1", "b1"]), ["a0", "a1"]);
        assert_eq!(kept(vec!["storage", "c0", "c1"]), ["c0", "c1"]);
    }

    #[test]
    fn a_device_is_named_as_the_usual_tools_print_it() {
        let wish = |port, gid| Ok(Wish { device: Some("mlx5_0"), port, gid });
        assert_eq!(Wish::parse("mlx5_0"), wish(None, None));
        assert_eq!(Wish::parse("mlx5_0/2"), wish(Some(2), None));
        assert_eq!(Wish::parse("mlx5_0: 1:3"), wish(Some(1), Some(3)));
        for wrong in [":1", "mlx5_0:", "mlx5_0:1,mlx5_1:1", "mlx5_0:1:2:3", "mlx5_0:256"] {
            assert!(Wish::parse(wrong).is_err(), "{wrong}");
        }
    }
}
