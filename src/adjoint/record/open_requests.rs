//! The open requests of `Real`s. A sweep or a rewind must not separate the start of one from its completion.

use std::cell::RefCell;
use std::rc::Rc;

use crate::error::Site;

#[derive(Default)]
struct Table {
    /// Where each was started. `free` lists the entries that are `None`.
    sites: Vec<Option<Site>>,
    free: Vec<usize>,
}

/// Lists a request as open, until it is dropped.
pub(crate) struct OpenRequestGuard {
    requests: Rc<RefCell<Table>>,
    index: usize,
}

impl Drop for OpenRequestGuard {
    fn drop(&mut self) {
        let requests = &mut *self.requests.borrow_mut();
        requests.sites[self.index] = None;
        requests.free.push(self.index);
        if requests.free.len() == requests.sites.len() {
            requests.free.clear();
            requests.sites.clear();
        }
    }
}

#[derive(Default)]
pub(super) struct OpenRequests(Rc<RefCell<Table>>);

impl OpenRequests {
    pub fn first(&self) -> Option<Site> {
        self.0.borrow().sites.iter().find_map(|site| *site)
    }

    pub fn open(&self, site: Site) -> OpenRequestGuard {
        let requests = &mut *self.0.borrow_mut();
        let index = requests.free.pop().unwrap_or(requests.sites.len());
        requests.sites.resize(requests.sites.len().max(index + 1), None);
        requests.sites[index] = Some(site);
        OpenRequestGuard { requests: self.0.clone(), index }
    }
}
