//! Choosing the method of a convolution, and running it band by band.
//!
//! The method, the bands and the order of every sum depend on the shapes alone, so results are the
//! same on any number of threads.

use super::depthwise::Depthwise;
use super::finish::Finish;
use super::method::{Band, Geometry, Method};
use super::patches::Patches;
use super::products::Workers;
use super::winograd::Winograd;
use crate::blas::{Banding, Bands, Items};
use crate::error::Result;
use crate::kernels::winograd::{SCHEMES, Scheme};
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::image::Images;
use crate::memory::{Buffer, Sink};
use crate::threads::{FirstFailure, Threads};

/// A backward pass cuts the batch into at most this many parts, each with its own weight gradient.
const MAX_PARTS: usize = 16;
/// More than two parts are made only while their weight gradients have at most this many values.
const MAX_PARTIAL_VALUES: usize = 4 << 20;

impl Geometry {
    /// Returns the place among [`SCHEMES`] of the Winograd scheme that is fastest, if any beats
    /// gathering patches.
    pub fn best_scheme(&self) -> Option<usize> {
        let costs = SCHEMES.iter().map(|scheme| Winograd::cost(self, scheme)).enumerate();
        let costs = costs.filter_map(|(index, cost)| Some((index, cost?)));
        let (best, cost) = costs.min_by(|a, b| a.1.total_cmp(&b.1))?;
        (cost < Patches::cost(self)).then_some(best)
    }

    fn with_method<R>(&self, scheme: Option<&Scheme>, run: impl FnOnce(&dyn Method) -> R) -> R {
        let is_depthwise = [self.input.channels, self.output.channels] == [self.groups; 2];
        match scheme {
            Some(scheme) => run(&Winograd::new(self, scheme)),
            None if is_depthwise && self.groups > 1 => run(&Depthwise(self)),
            None => run(&Patches(self)),
        }
    }
}

/// A convolution with its method chosen and its weight in the form that the method takes.
pub struct Task<'a> {
    pub geometry: &'a Geometry,
    pub scheme: Option<&'a Scheme>,
    pub weight: &'a [f32],
    pub threads: Threads,
}

impl Task<'_> {
    pub fn forward(
        &self,
        x: &[f32],
        y: &mut [f32],
        finish: &Finish<'_>,
        scratch: &mut Buffer,
    ) -> Result<()> {
        self.geometry.with_method(self.scheme, |method| {
            let mut banding = self.banding(method, self.geometry.output.count);
            // An even number of bands keeps two threads equally busy.
            if let bands @ 3.. = banding.count() {
                let strips = banding.images * banding.strips_per_image();
                banding.strips_per_band = strips.div_ceil(bands.next_multiple_of(2));
            }
            let items = self.items(banding.count(), method.scratch_len(banding.strips_per_band));
            let outputs = (Some(Bands::new(y, banding)), None);
            self.run(items, outputs, scratch, &|workers, index, scratch, (y, _)| {
                let strips = banding.strips(index);
                let y = y.unwrap_or_default();
                let start = banding.start_of(strips.start);
                let band = Band { workers, strips, x, weight: self.weight, scratch };
                let mut finish = *finish;
                method.forward(band, &mut finish, y)?;
                match workers {
                    Workers::One(_) => finish.apply(start, y),
                    Workers::All(threads) => finish.apply_on(threads, start, y),
                }
                Ok(())
            })
        })
    }

    /// Overwrites `dx`, and leaves the gradient of the method's weight at the start of `dw`. Only
    /// the gradient of the weight reads `x`.
    pub fn backward(
        &self,
        x: &[f32],
        dy: &[f32],
        dx: Option<&mut [f32]>,
        dw: Option<&mut Buffer>,
        scratch: &mut Buffer,
    ) -> Result<()> {
        let Geometry { input, output, .. } = *self.geometry;
        let weight = self.weight;
        self.geometry.with_method(self.scheme, |method| {
            let parts = self.parts(method);
            let most = self.banding(method, parts.strips_per_band).strips_per_band;
            let items = self.items(parts.count(), method.scratch_len(most));
            let dw = dw.map(|dw| dw.resize(items.count * weight.len(), "the weight's gradient"));
            let mut dw = dw.transpose()?;
            let outputs = (dx.map(|dx| Bands::new(dx, parts)), dw.as_deref_mut());
            self.run(items, outputs, scratch, &|workers, part, scratch, (mut dx, mut dw)| {
                let images = parts.strips(part);
                let x = x.get(images.start * input.image_len()..).unwrap_or_default();
                let dy = &dy[images.start * output.image_len()..];
                let banding =
                    Banding { strips_per_band: most, ..self.banding(method, images.len()) };
                dw.iter_mut().for_each(|dw| dw.fill(0.0));
                for strips in (0..banding.count()).map(|band| banding.strips(band)) {
                    // An image is cleared by the first band that reaches it, and so stays in cache.
                    let image_from = |strip: usize| {
                        strip.div_ceil(banding.strips_per_image()) * input.image_len()
                    };
                    if let Some(dx) = &mut dx {
                        dx[image_from(strips.start)..image_from(strips.end)].fill(0.0);
                    }
                    let dy = &dy[banding.start_of(strips.start)..banding.start_of(strips.end)];
                    let band = Band { workers, strips, x, weight, scratch };
                    method.backward(band, dy, dx.as_deref_mut(), dw.as_deref_mut())?;
                }
                Ok(())
            })?;
            if let Some(dw) = dw {
                add_to_first(self.threads, dw, weight.len());
            }
            Ok(())
        })
    }

    /// Cuts the output of this many images into bands of nearly equal size.
    fn banding(&self, method: &dyn Method, images: usize) -> Banding {
        let image_len = self.geometry.output.image_len();
        let strip_len = method.strip_len();
        let widest =
            Banding { images, image_len, strip_len, strips_per_band: method.strips_per_band() };
        let strips_per_band = (images * widest.strips_per_image()).div_ceil(widest.count());
        Banding { strips_per_band, ..widest }
    }

    /// Cuts the input into parts of whole images, so that no two add to the same gradient.
    fn parts(&self, method: &dyn Method) -> Banding {
        let Images { count: images, .. } = self.geometry.input;
        let affordable = (MAX_PARTIAL_VALUES / self.weight.len()).clamp(2, MAX_PARTS);
        let parts = 1 << self.banding(method, images).count().min(affordable).ilog2();
        let image_len = self.geometry.input.image_len();
        Banding { images, image_len, strip_len: image_len, strips_per_band: images.div_ceil(parts) }
    }

    fn items(&self, count: usize, scratch: usize) -> Items {
        let values = self.geometry.output.count * self.geometry.output.image_len();
        let work = self.geometry.multiplications().saturating_add(values * ELEMENT_WORK);
        Items { count, work, scratch }
    }

    /// Gives each item to a thread or, if there is only one, its products to all threads.
    fn run(
        &self,
        items: Items,
        outputs: (Option<Bands<'_>>, Option<&mut [f32]>),
        scratch: &mut Buffer,
        task: &ItemTask<'_>,
    ) -> Result<()> {
        let failure = FirstFailure::default();
        let threads = self.threads;
        if items.count == 1 {
            let scratch = scratch.resize(items.scratch, "a band of patches")?;
            Threads::ONE.for_spans(1, 1, (scratch, outputs), |_, (scratch, outputs)| {
                failure.note(0, task(Workers::All(threads), 0, scratch, outputs));
            });
        } else {
            items.run(threads, outputs, |item, outputs| {
                let outcome = task(Workers::One(item.caller), item.index, item.scratch, outputs);
                failure.note(item.index, outcome);
            })?;
        }
        failure.into_result()
    }
}

/// Does the item of this number, with its scratch memory, its images and its weight gradient.
type ItemTask<'a> = dyn Fn(Workers<'_>, usize, &mut [f32], (Option<&mut [f32]>, Option<&mut [f32]>)) -> Result<()>
    + Sync
    + 'a;

/// Adds all later parts of `len` values to the first, in order.
fn add_to_first(threads: Threads, parts: &mut [f32], len: usize) {
    let (first, others) = parts.split_at_mut(len);
    threads.for_rows(len, others.len() / len * ELEMENT_WORK, first, |span, sums| {
        for other in others.chunks_exact(len) {
            let other = &other[span.clone()];
            each!(Sink::adding_to(sums), [other] => other);
        }
    });
}
