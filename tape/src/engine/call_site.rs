//! Finds the line of the user's program that led to a call, also through other crates.

use std::backtrace::Backtrace;
use std::panic::Location;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// Where a function of this crate was called.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CallSite {
    /// The call itself, which may lie in a library.
    pub location: &'static Location<'static>,
    /// The innermost frame outside the libraries, if the program has symbols.
    pub user_frame: Option<Arc<str>>,
}

/// The innermost return addresses of a stack, which tell the paths to one call apart.
type CallPath = [usize; 32];

impl CallSite {
    /// Looking up a backtrace's symbols takes milliseconds, so it is done once for each path to `location`.
    pub fn capture(location: &'static Location<'static>) -> Self {
        type UserFrames = FxHashMap<(&'static Location<'static>, CallPath), Option<Arc<str>>>;
        static KNOWN: Mutex<UserFrames> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
        let key = (location, call_path());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let user_frame = known.entry(key).or_insert_with(|| user_frame(&format!("{:#}", Backtrace::force_capture())));
        Self { location, user_frame: user_frame.clone() }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn call_path() -> CallPath {
    let mut path = CallPath::default();
    // SAFETY: it writes at most as many addresses as `path` has room for.
    unsafe { libc::backtrace(path.as_mut_ptr().cast(), path.len() as libc::c_int) };
    path
}

/// Without a quick backtrace, the depth of the stack tells most paths apart.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn call_path() -> CallPath {
    let local = 0_u8;
    [std::ptr::from_ref(&local).addr(); _]
}

/// Reads the full form of a backtrace: for each function a line `7: 0x5f3a - name`, and then, if the program has
/// debug information, a line `at file:line:column`.
fn user_frame(backtrace: &str) -> Option<Arc<str>> {
    let mut lines = backtrace.lines().map(str::trim).peekable();
    while let Some(line) = lines.next() {
        let function = line.split_once(" - ").map_or(line, |(_, function)| function);
        match lines.next_if(|line| line.starts_with("at ")).map(|line| &line["at ".len()..]) {
            Some(file) if !is_library_file(file) => return Some(file.into()),
            None if !is_library_function(function) => return Some(without_hash(function).into()),
            _ => {}
        }
    }
    None
}

/// A symbol may end in `::h` and 16 hexadecimal digits, which mean nothing to the reader.
fn without_hash(symbol: &str) -> &str {
    let is_hash = |digits: &str| digits.len() == 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    symbol.rsplit_once("::h").filter(|(_, digits)| is_hash(digits)).map_or(symbol, |(path, _)| path)
}

fn is_library_file(file: &str) -> bool {
    const FOLDERS: [&str; 5] = ["/rustc/", "/rustlib/", "/registry/src/", "/git/checkouts/", "/vendor/"];
    // In a checkout, this crate's folder lies in that of `ampi`.
    let mut own_crates = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().take(2);
    FOLDERS.iter().any(|folder| file.contains(folder))
        || own_crates.any(|folder| Path::new(file).starts_with(folder.join("src")))
}

/// Without debug information only a function's path is known, so the libraries that compute with scalars are listed.
fn is_library_function(function: &str) -> bool {
    const CRATES: &str = "std core alloc ampi ampi_tape approx nalgebra ndarray num_complex num_traits rayon simba";
    let path = function.trim_start_matches(['<', '&']);
    let name = path.split([':', '[']).next().unwrap_or(path);
    !path.contains("::") || name.contains(' ') || CRATES.split(' ').any(|library| library == name)
}

#[cfg(test)]
mod tests {
    use super::user_frame;

    #[test]
    fn without_debug_information_the_users_function_is_named() {
        let backtrace = "0: 0x1 - <ampi_tape::Real<V> as num_traits::Zero>::is_zero::h0123456789abcdef
                         1: 0x2 - num_complex::Complex<T>::sqrt::h0123456789abcdef
                         2: 0x3 - solver::heat::h0123456789abcdef
                         3: 0x4 - solver::main::h0123456789abcdef";
        assert_eq!(user_frame(backtrace).as_deref(), Some("solver::heat"));
    }
}
