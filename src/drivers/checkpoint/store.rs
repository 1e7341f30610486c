//! Where snapshots are kept.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A place for named blocks of bytes. Names begin with the rank, so ranks may share one place.
pub trait Store {
    /// Keeps `bytes` under `name`. If the process is killed meanwhile, the block must be there whole or not at all.
    ///
    /// Older blocks are removed once this has returned on all ranks, so the block must be safe by then.
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()>;

    /// The block of this name.
    fn get(&mut self, name: &str) -> io::Result<Vec<u8>>;

    /// Forgets a block.
    fn remove(&mut self, name: &str) -> io::Result<()>;

    /// The names of all blocks. Those that are not this rank's are passed over.
    fn names(&mut self) -> io::Result<Vec<String>>;
}

/// A store that its owner looks at afterwards.
impl Store for &mut (dyn Store + '_) {
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        (**self).put(name, bytes)
    }

    fn get(&mut self, name: &str) -> io::Result<Vec<u8>> {
        (**self).get(name)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        (**self).remove(name)
    }

    fn names(&mut self) -> io::Result<Vec<String>> {
        (**self).names()
    }
}

/// The store in memory.
#[derive(Clone, Debug, Default)]
pub struct Memory(BTreeMap<String, Vec<u8>>);

impl Store for Memory {
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        self.0.insert(name.into(), bytes);
        Ok(())
    }

    fn get(&mut self, name: &str) -> io::Result<Vec<u8>> {
        self.0.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.remove(name);
        Ok(())
    }

    fn names(&mut self) -> io::Result<Vec<String>> {
        Ok(self.0.keys().cloned().collect())
    }
}

/// A folder with a file for each block. It is made if it is missing.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// The folder at `path`, which may be shared by the ranks or local to a node.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    fn located(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.0.display()))
    }
}

/// Makes the names in a folder survive a power cut, which syncing its files does not.
fn sync_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(path.join(".")).and_then(|folder| folder.sync_all()) {
        // Some file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported | PermissionDenied) => Ok(()),
        result => result,
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|folder| !folder.join(".").exists()).count();
    fs::create_dir_all(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

impl Store for Folder {
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        // A draft that a killed run left behind is overwritten when the block is written again.
        let draft = self.0.join(format!("{name}.draft"));
        let write = |mut file: File| file.write_all(&bytes).and_then(|()| file.sync_data());
        File::create(&draft)
            .and_then(write)
            .and_then(|()| fs::rename(draft, self.0.join(name)))
            .and_then(|()| sync_folder(&self.0))
            .map_err(|it| self.located(it))
    }

    fn get(&mut self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(name)).map_err(|error| self.located(error))
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name)).map_err(|error| self.located(error))
    }

    fn names(&mut self) -> io::Result<Vec<String>> {
        let entries = create_folder(&self.0).and_then(|()| fs::read_dir(&self.0)).map_err(|it| self.located(it))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }
}
