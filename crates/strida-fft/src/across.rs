//! Many lines at once: each tile takes a line in every lane, is transformed in the cache, and is stored.

use strida_simd::dispatch;
use strida_threads::pieces;

use crate::chirp::TileChirp;
use crate::halves::TileMixer;
use crate::points::{Float, Points, lanes};
use crate::radix::{Passes, is_smooth, tile_len};
use crate::table::{Refused, Table};
use crate::team::room;
use crate::tile::{Bundle, Tiles};
use crate::{Form, Lines, Plan, Team, Transform};

/// The complex transform of a tile.
enum Core<T> {
    Smooth(Passes<T>),
    Chirp(TileChirp<T>),
}

pub(crate) struct Across<T> {
    form: Form,
    /// The points of the complex transform.
    len: usize,
    /// The numbers in a tile, which holds the whole result.
    tile_len: usize,
    core: Core<T>,
    /// For a transform that is halved.
    mixer: Option<TileMixer<T>>,
    /// Which vector of a finished tile holds each number of the result.
    places: Table<u32>,
}

impl<T: Float> Across<T> {
    pub(crate) fn new(transform: Transform) -> Result<Self, Refused> {
        let Transform { form, inverse, .. } = transform;
        let len = transform.complex_len();
        let core = if is_smooth(len) {
            Core::Smooth(Passes::new(len, inverse)?)
        } else {
            Core::Chirp(TileChirp::new(len, inverse)?)
        };
        let mixer = transform.is_halved().then(|| TileMixer::new(transform)).transpose()?;
        let keeps_real_parts = form == Form::HalfToReal && mixer.is_none();
        let slots = if form == Form::RealToWhole { transform.len } else { len };
        let places = Table::new(2 * slots + 2, |number| {
            let part = if keeps_real_parts { 2 * number } else { number };
            match &core {
                Core::Smooth(passes) if part < 2 * len => passes.places[part],
                _ => part as u32,
            }
        })?;
        Ok(Across { form, len, tile_len: tile_len::<T>(slots), core, mixer, places })
    }

    /// The numbers in the tiles, which the core's own working memory follows.
    fn tiles_len(&self) -> usize {
        self.tile_len * Tiles::<T>::count(self.tile_len)
    }

    /// Transforms a tile that has been loaded, and leaves the results at their places.
    unsafe fn transform(&self, tile: *mut T, work: *mut T) {
        let (len, lanes) = (self.len, lanes::<T>());
        // SAFETY: the tile has a slot to spare, and `work` is what the core asked for.
        unsafe {
            let slot = |index: usize| tile.add(2 * lanes * index);
            let clear_imaginary = |index: usize| slot(index).add(lanes).write_bytes(0, lanes);
            if self.form == Form::HalfToReal {
                clear_imaginary(0);
                if let Some(mixer) = &self.mixer {
                    clear_imaginary(len);
                    mixer.run(tile, None);
                } else {
                    mirror(tile, len, |bin| bin);
                }
            }
            match &self.core {
                Core::Smooth(passes) => passes.run(tile),
                Core::Chirp(chirp) => chirp.run(tile, work),
            }
            if let (Form::RealToHalf | Form::RealToWhole, Some(mixer)) = (self.form, &self.mixer) {
                slot(len).copy_from_nonoverlapping(tile, 2 * lanes);
                mixer.run(tile, Some(&self.places));
                clear_imaginary(0);
                clear_imaginary(len);
                if self.form == Form::RealToWhole {
                    mirror(tile, 2 * len, |bin| self.places[2 * bin] as usize / 2);
                }
            }
        }
    }
}

/// Fills the second half of `len` valid slots with the conjugates of the first, each bin of which is in its `slot`.
unsafe fn mirror<T: Float>(tile: *mut T, len: usize, slot: impl Fn(usize) -> usize) {
    dispatch!(simd => for bin in 1..len.div_ceil(2) {
        // SAFETY: the bins and their opposites are below `len`.
        unsafe { Points::<_, T>::get(simd, tile, slot(bin)).conj().put(tile, len - bin) };
    });
}

impl<T: Float> Plan for Across<T> {
    fn table_bytes(&self) -> usize {
        let core = match &self.core {
            Core::Smooth(passes) => passes.table_bytes(),
            Core::Chirp(chirp) => chirp.table_bytes(),
        };
        core + self.places.bytes() + self.mixer.as_ref().map_or(0, TileMixer::table_bytes)
    }

    fn scratch_bytes(&self, _: usize) -> usize {
        room::<T>(self.tiles_len() + if let Core::Chirp(chirp) = &self.core { chirp.work_len() } else { 0 })
    }

    unsafe fn run(&self, from: Lines, to: Lines, count: usize, scale: f64, team: Team<'_>) {
        let (len, lanes, [from_parts, to_parts]) = (self.len, lanes::<T>(), self.form.parts());
        let (spacing, slots, scale) = match (self.form, self.mixer.is_some()) {
            (Form::RealToHalf | Form::RealToWhole, true) => (1, len, scale / 2.0),
            (Form::HalfToReal, true) => (1, len + 1, scale),
            (Form::HalfToReal, false) => (1, len / 2 + 1, scale),
            _ => (2 / from_parts, len, scale),
        };
        let tiles = Tiles { at: team.scratch.get().cast::<T>(), len: self.tile_len };
        let work = tiles.at.wrapping_add(self.tiles_len());
        let together = if from.pitch == 1 || to.pitch == 1 { Tiles::<T>::count(tiles.len) } else { 1 };
        for chosen in pieces(0..count, together * lanes) {
            // SAFETY: the scratch is the tiles, and the caller vouches for the lines, which are read before written.
            unsafe {
                Bundle::of(from, from_parts, chosen.clone()).load(tiles, spacing, slots);
                (0..chosen.len().div_ceil(lanes)).for_each(|tile| self.transform(tiles.get(tile), work));
                Bundle::of(to, to_parts, chosen).store(tiles, &self.places, T::nearest(scale));
            }
        }
    }
}
