//! Elements whose `Real`s keep their identifiers, for memory that other ranks read without a message.

use ampi_tape::hook::{Reader, Writer};
use ampi_tape::{Element, Real, Value};
use bytemuck::Pod;

/// The bytes of one element.
pub(crate) const fn whole_size<E: Element>() -> usize {
    E::SIGNATURE.bytes + E::SIGNATURE.reals * size_of::<u64>()
}

/// The fields of `elements`, side by side. Unless it `keeps_derivatives`, their `Real`s become constants.
pub(crate) fn write_whole<E: Element>(elements: &[E], keeps_derivatives: bool) -> Vec<u8> {
    let mut writer = Whole { bytes: Vec::with_capacity(elements.len() * whole_size::<E>()), keeps_derivatives };
    elements.iter().for_each(|element| E::write_fields(element, &mut writer));
    writer.bytes
}

/// The inverse of [`write_whole`].
pub(crate) fn read_whole<E: Element>(bytes: &[u8], elements: &mut [E], keeps_derivatives: bool) {
    let mut reader = Whole { bytes, keeps_derivatives };
    elements.fill_with(|| E::read_fields(&mut reader));
}

/// The identifiers of the `Real`s in `elements`, each as a `Real` of no particular value.
pub(crate) fn identifiers<E: Element>(elements: &[E]) -> Vec<Real> {
    struct Identifiers(Vec<Real>);

    impl Writer for Identifiers {
        fn plain<P: Pod>(&mut self, _: P) {}

        fn real<V: Value>(&mut self, field: Real<V>) {
            let id = bytemuck::cast_slice::<_, u64>(std::slice::from_ref(&field)).last().copied();
            self.0.extend(id.map(|id| bytemuck::cast::<_, Real>([0, id])));
        }
    }

    let mut found = Identifiers(Vec::new());
    elements.iter().for_each(|element| E::write_fields(element, &mut found));
    found.0
}

struct Whole<B> {
    bytes: B,
    keeps_derivatives: bool,
}

impl<B> Whole<B> {
    fn filter<V: Value>(&self, real: Real<V>) -> Real<V> {
        if self.keeps_derivatives { real } else { Real::passive(real.primal()) }
    }
}

impl Writer for Whole<Vec<u8>> {
    fn plain<P: Pod>(&mut self, field: P) {
        self.bytes.extend_from_slice(bytemuck::bytes_of(&field));
    }

    fn real<V: Value>(&mut self, field: Real<V>) {
        self.plain(self.filter(field));
    }
}

impl Reader for Whole<&[u8]> {
    fn plain<P: Pod>(&mut self) -> P {
        bytemuck::pod_read_unaligned(self.bytes.split_off(..size_of::<P>()).expect("the bytes are whole elements"))
    }

    fn real<V: Value>(&mut self) -> Real<V> {
        let real = self.plain();
        self.filter(real)
    }
}
