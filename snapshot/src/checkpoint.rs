//! Checkpoints: one scan in a file, which is replaced atomically.
//!
//! A file is a header and then the segments in rank order. `docs/snapshots.md` has the format.

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use farside_rma::{Critical, Error, ErrorClass, Result};

use crate::Snapshot;
use crate::team::{self, LEADER};

const MAGIC: [u8; 8] = *b"FARSNAP\n";
const FORMAT_VERSION: u32 = 1;
/// In the writer's byte order, which is that of the numbers in its segments too.
const BYTE_ORDER: u32 = 0x0102_0304;

/// All numbers but `byte_order` are little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: u32,
    byte_order: u32,
    ranks: u64,
    segment_bytes: u64,
    segments_checksum: u32,
    /// Of all that comes before it.
    header_checksum: u32,
}

const HEADER: usize = size_of::<Header>();
/// As many as Linux follows.
const MOST_LINKS: usize = 40;

impl Header {
    fn describing(ranks: usize, segments: &[u8]) -> Self {
        let header = Self {
            magic: MAGIC,
            version: FORMAT_VERSION.to_le(),
            byte_order: BYTE_ORDER,
            ranks: (ranks as u64).to_le(),
            segment_bytes: ((segments.len() / ranks) as u64).to_le(),
            segments_checksum: checksum(segments),
            header_checksum: 0,
        };
        Self { header_checksum: header.own_checksum(), ..header }
    }

    fn own_checksum(&self) -> u32 {
        checksum(&bytemuck::bytes_of(self)[..std::mem::offset_of!(Self, header_checksum)])
    }

    /// The header that `bytes`, the first of a file, are.
    fn parse(bytes: &[u8]) -> Result<Self> {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            bail!(Other, "it is not a checkpoint");
        }
        let Ok(header) = bytemuck::try_pod_read_unaligned::<Self>(bytes) else {
            bail!(Other, "it is truncated: it has {} bytes, and a header {HEADER}", bytes.len());
        };
        let version = u32::from_le(header.version);
        if version != FORMAT_VERSION {
            bail!(Other, "it is corrupt or too new: its format is {version}, not {FORMAT_VERSION}");
        }
        if header.header_checksum != header.own_checksum() {
            bail!(Other, "it is corrupt: its header does not match its checksum");
        }
        if header.byte_order != BYTE_ORDER {
            bail!(Other, "it is from a machine with another byte order");
        }
        Ok(header)
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes).to_le()
}

impl Snapshot {
    /// Writes a scan to `path`, while writers go on. Whenever this process or its machine stops,
    /// and after an error, `path` holds the previous checkpoint or the new one, whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        let save = || {
            let _no_services = Critical::enter();
            check_named(path)?;
            // The lock comes before the scan, so that no checkpoint replaces a newer one.
            let mut draft = Draft::lock(path).map_err(failed)?;
            let ranks = self.everyone().len();
            let mut segments = zeros(ranks * self.segment_bytes())?;
            self.scan(&mut segments)?;
            let header = Header::describing(ranks, &segments);
            draft.commit([bytemuck::bytes_of(&header), &segments]).map_err(failed)
        };
        save().map_err(|error| error.during(format_args!("cannot save {}", path.display())))
    }

    /// Collective: gives every rank its segment from the checkpoint that rank 0 finds at `path`,
    /// and returns it. If there is no such file it changes nothing, and returns none.
    ///
    /// # Errors
    /// On all ranks, with nothing changed, if the file is damaged or is of another shape.
    pub fn restore(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        if let Some(rank) = self.comm.all_gather_values(1u8)?.iter().position(|&ready| ready != 1) {
            bail!(Arg, "cannot restore {}: rank {rank} has a wrong argument", path.display());
        }
        let (ranks, each) = (self.everyone().len(), self.segment_bytes());
        let all = if self.rank() == LEADER { read(path, ranks, each) } else { Ok(None) };
        let verdict = all.as_ref().map(Option::is_some).map_err(|error| {
            error.clone().during(format_args!("cannot restore {}", path.display()))
        });
        if !team::follow(&self.comm, verdict)? {
            return Ok(None);
        }
        let mut mine = vec![0; each];
        team::scatter(&self.comm, &all?.unwrap_or_default(), &mut mine)?;
        let updated = self.update(&mine);
        self.comm.barrier().and(updated).map(|()| Some(mine))
    }

    /// Collective: is to [`restore`](Self::restore) what [`decline`](Self::decline) is to `new`.
    pub fn decline_restore(&self) {
        let _ = self.comm.all_gather_values(0u8);
    }
}

fn failed(error: io::Error) -> Error {
    Error::new(ErrorClass::Other, error)
}

/// An empty path, as from an unset variable, must not pass for a job's first start.
fn check_named(path: &Path) -> Result<()> {
    if path.as_os_str().is_empty() {
        bail!(Arg, "the path is empty");
    }
    Ok(())
}

fn zeros(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if bytes.try_reserve_exact(len).is_err() {
        bail!(NoMem, "there is no memory for its {len} bytes");
    }
    bytes.resize(len, 0);
    Ok(bytes)
}

/// The segments in the file at `path`, if there is one.
fn read(path: &Path, ranks: usize, each: usize) -> Result<Option<Vec<u8>>> {
    check_named(path)?;
    // Opening a pipe would wait for a writer.
    match fs::metadata(path) {
        Ok(found) if found.is_file() => {}
        Ok(_) => bail!(Other, "it is not a regular file"),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(failed(error)),
    }
    let file = File::open(path).map_err(failed)?;
    read_segments(&file, file.metadata().map_err(failed)?.len(), ranks, each).map(Some)
}

/// The segments in a `file` of `len` bytes. Only the shape that the caller expects is allocated.
fn read_segments(mut file: impl Read, len: u64, ranks: usize, each: usize) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    file.by_ref().take(HEADER as u64).read_to_end(&mut start).map_err(failed)?;
    let header = Header::parse(&start)?;
    let (its_ranks, its_each) = (u64::from_le(header.ranks), u64::from_le(header.segment_bytes));
    if its_ranks != ranks as u64 {
        bail!(Other, "it is from {its_ranks} ranks, and this snapshot has {ranks}");
    }
    if its_each != each as u64 {
        bail!(Other, "its segments have {its_each} bytes, and this snapshot's have {each}");
    }
    let whole = (HEADER + ranks * each) as u64;
    if len != whole {
        let how = if len < whole { "truncated" } else { "corrupt" };
        bail!(Other, "it is {how}: it has {len} bytes, and should have {whole}");
    }
    let mut segments = zeros(ranks * each)?;
    file.read_exact(&mut segments).map_err(failed)?;
    if checksum(&segments) != header.segments_checksum {
        bail!(Other, "it is corrupt: its segments do not match their checksum");
    }
    Ok(segments)
}

/// The file that is to replace a checkpoint. Its name is fixed, so what a killed job leaves is
/// reused, and savers take turns by locking it.
struct Draft {
    file: File,
    /// Until it is renamed.
    path: Option<PathBuf>,
    target: PathBuf,
}

impl Draft {
    fn lock(target: &Path) -> io::Result<Self> {
        let target = follow_links(target)?;
        let path = target.with_added_extension("partial");
        // Opening the draft would wait if it were a pipe, and empty another file if it were a link.
        for name in [&target, &path] {
            let flaw = match fs::symlink_metadata(name) {
                Ok(found) if !found.is_file() => "is not a regular file",
                Ok(found) if found.permissions().readonly() => "is read-only",
                _ => continue,
            };
            return Err(io::Error::other(format!("{} {flaw}", name.display())));
        }
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            match file.lock() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // Some parallel file systems are mounted without locks.
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ => {}
            }
            // Whoever held the lock has renamed or removed the file, unless it was killed.
            let inode = file.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == inode) {
                return Ok(Self { file, path: Some(path), target });
            }
        }
    }

    fn commit(&mut self, contents: [&[u8]; 2]) -> io::Result<()> {
        self.file.set_len(0)?;
        if let Ok(previous) = fs::metadata(&self.target) {
            self.file.set_permissions(previous.permissions())?;
        }
        contents.iter().try_for_each(|bytes| self.file.write_all(bytes))?;
        self.file.sync_all()?;
        self.path.iter().try_for_each(|path| fs::rename(path, &self.target))?;
        self.path = None;
        self.target.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
    }
}

/// The file that `path` leads to, which need not exist yet. So a link stays a link.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("it leads through too many symbolic links"))
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }
}
