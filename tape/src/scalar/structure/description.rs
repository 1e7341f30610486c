//! A structure's type, in a form that ranks can compare.

use std::any::TypeId;
use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::Structure;
use crate::scalar::Element;
use crate::scalar::data::{Sequence, Signature};

/// Collects the containers and the flattened elements of a type. Names are no part of it.
pub struct Description {
    /// All elements that the type can hold, each once. So its counts say which scalars occur, but not a value's size.
    signature: Signature,
    seen: Vec<TypeId>,
}

impl Description {
    /// The hash of the type `S`, and the scalars that it can hold. It is worked out once.
    pub fn of<S: Structure + ?Sized>() -> Signature {
        thread_local!(static KNOWN: RefCell<FxHashMap<TypeId, Signature>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            *known.entry(TypeId::of::<S>()).or_insert_with(|| {
                let mut description = Self { signature: Signature::EMPTY, seen: Vec::new() };
                S::describe_type(&mut description);
                description.signature
            })
        })
    }

    /// An element that is not taken apart.
    pub fn element<E: Element>(&mut self) {
        self.signature = self.signature.field::<E>(0);
    }

    /// A container or a variant, with what is `inside`.
    pub fn group(&mut self, kind: &str, inside: impl FnOnce(&mut Self)) {
        kind.bytes().for_each(|letter| self.mark(letter.into()));
        inside(self);
        self.mark(0);
    }

    /// What is `inside`, so many times in a row.
    pub(crate) fn repeated(&mut self, times: usize, inside: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.signature.sequence, Sequence::EMPTY);
        inside(self);
        self.signature.sequence = before.then(self.signature.sequence.repeated(times));
    }

    /// A type that may be recursive. It is described where it first occurs, and later by its number, so the walk ends.
    pub fn once<S: 'static>(&mut self, inside: impl FnOnce(&mut Self)) {
        match self.seen.iter().position(|&seen| seen == TypeId::of::<S>()) {
            Some(index) => self.group("again", |description| description.mark(index as u64)),
            None => {
                self.seen.push(TypeId::of::<S>());
                self.group("type", inside);
            }
        }
    }

    fn mark(&mut self, code: u64) {
        self.signature.sequence = self.signature.sequence.then(Sequence::single(Sequence::FIRST_MARK + code));
    }
}
