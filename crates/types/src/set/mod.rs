//! Not built yet: no command makes a value of this type.

use std::io;

use crate::format::{FormatError, Reader};
use crate::{Collection, Editor, Kind, Loader, Ref, Saver};

const UNBUILT: FormatError = FormatError::Invalid("this type is not built yet");

#[derive(Clone)]
pub enum Set {}

impl Collection for Set {
    const KIND: Kind = Kind::Set;
    type Edit<'a> = ();

    fn replay(_: &mut Editor<Self>, (): ()) -> Result<(), FormatError> {
        Err(UNBUILT)
    }
    fn check_packed(_: &[u8]) -> Result<(), FormatError> {
        Err(UNBUILT)
    }
    fn save(&self, _: &mut Saver, _: &mut Vec<u8>) {}
    fn load(_: &mut Loader, _: &mut Reader) -> io::Result<Self> {
        Err(UNBUILT.into())
    }
    fn is_empty(&self) -> bool {
        match *self {}
    }
    fn memory_bytes(&self) -> usize {
        match *self {}
    }
    fn has_long_elements(&self) -> bool {
        match *self {}
    }
    fn digest(_: Ref<Self>) -> u64 {
        unreachable!()
    }
    fn encoding(_: Ref<Self>) -> &'static str {
        unreachable!()
    }
}
