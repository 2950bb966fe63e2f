//! The file `node`: who this data directory is, and the cluster as it was last known.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use quorate_replication::{NodeId, wire};
use quorate_storage::{Disk, FORMAT_VERSION, GroupId, add_checksum, damaged, strip_checksum};
use serde::{Deserialize, Serialize};

use crate::Catalog;

const PATH: &str = "node";
const MAGIC: &[u8; 8] = b"QUORATE\0";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NodeFile {
    /// Drawn when the directory was empty, or its data was discarded.
    pub incarnation: u32,
    pub membership: Option<Membership>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub node: NodeId,
    pub catalog: Catalog,
    /// The addresses through which it found the cluster.
    pub seeds: Vec<String>,
    /// Whether the log and the snapshot store were made for this incarnation. Once it is set,
    /// their absence is damage.
    pub has_storage: bool,
    /// The groups that are stored here, each with the seat that its data belongs to.
    pub seats: BTreeMap<GroupId, u32>,
    /// The groups whose data has yet to be erased.
    pub discarded: BTreeSet<GroupId>,
}

impl Membership {
    /// Takes on `catalog`, and discards the groups in which the node no longer has its seat.
    pub fn adopt(&mut self, catalog: &Catalog) {
        let seats: BTreeMap<_, _> = catalog.seats_of(self.node).collect();
        let lost = self.seats.extract_if(.., |group, seat| seats.get(group) != Some(seat));
        self.discarded.extend(lost.map(|(group, _)| group));
        self.catalog = catalog.clone();
    }
}

impl NodeFile {
    /// Gives `None` for a directory that holds no node's data. Blocks.
    pub fn read(disk: &dyn Disk) -> io::Result<Option<Self>> {
        let bytes = match disk.open(PATH) {
            Ok(file) => file.read_all()?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(_) if quorate_storage::holds_data(disk)? => {
                return Err(damaged("the file `node` is missing"));
            }
            Err(_) => return Ok(None),
        };
        let invalid = || damaged("the file `node` is damaged");
        let version =
            bytes.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).ok_or_else(invalid)?;
        let version = u32::from_le_bytes(*version);
        if version != FORMAT_VERSION {
            let message =
                format!("it has format version {version}, and this release reads {FORMAT_VERSION}");
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        let body = strip_checksum(&[], &bytes).and_then(|body| body.get(MAGIC.len() + 4..));
        wire::decode(body.ok_or_else(invalid)?).map(Some)
    }

    /// Blocks.
    pub fn write(&self, disk: &(dyn Disk + 'static)) -> io::Result<()> {
        let mut bytes = [MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes()].concat();
        wire::encode_into(self, &mut bytes);
        add_checksum(&[], &mut bytes);
        disk.replace(PATH, &bytes)
    }
}
