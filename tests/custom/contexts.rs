//! What the contexts and the records do for a layer outside the crate, and what they refuse.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use gemmnet::blas::Product;
use gemmnet::blas::Transpose::NoTrans;
use gemmnet::layer::{Backward, Forward, Layer, LayerRecord, Properties, Record, register_record};
use gemmnet::ndarray::array;
use gemmnet::{Error, Network, Result, Shape, Workspace};
use serde::{Deserialize, Serialize};

use crate::common::{assert_refused, random};

type Work = dyn Fn(&mut Forward<'_>) -> Result<()> + Send + Sync;

/// Keeps its input's shape, and runs a closure forward.
#[derive(Clone)]
struct Scripted {
    work: Arc<Work>,
    properties: Properties<'static>,
    record: Option<Record>,
    shape_calls: Arc<AtomicUsize>,
}

fn scripted(work: impl Fn(&mut Forward<'_>) -> Result<()> + Send + Sync + 'static) -> Scripted {
    Scripted {
        work: Arc::new(work),
        properties: Properties::UNKNOWN,
        record: None,
        shape_calls: Arc::default(),
    }
}

fn filling(value: f32) -> Scripted {
    scripted(move |pass| {
        pass.output.fill(value);
        Ok(())
    })
}

impl Layer for Scripted {
    fn kind(&self) -> &'static str {
        "Scripted"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.shape_calls.fetch_add(1, Ordering::Relaxed);
        Ok(inputs[0])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        (self.work)(pass)
    }

    fn backward(&self, _: &mut Backward<'_>) -> Result<()> {
        Err(Error::other("these tests do not train"))
    }

    fn properties(&self) -> Properties<'_> {
        self.properties
    }

    fn record(&self) -> Result<Record> {
        self.record.clone().ok_or_else(|| Error::other("it has no record"))
    }
}

fn network(layer: Scripted) -> Network {
    Network::sequential(&[2]).layer(layer).build().unwrap()
}

#[test]
fn a_loop_over_rows_runs_on_a_second_thread() {
    let net = network(scripted(|pass| {
        let caller = std::thread::current().id();
        let was_helped = AtomicBool::new(false);
        let start = Instant::now();
        pass.parallel().for_rows(8, 1 << 20, &mut *pass.output, |_, y| {
            was_helped.fetch_or(std::thread::current().id() != caller, Ordering::Relaxed);
            // The caller waits here, or it would finish all rows before a worker woke.
            while !was_helped.load(Ordering::Relaxed) && start.elapsed() < Duration::from_secs(1) {
                std::thread::yield_now();
            }
            y.fill(f32::from(was_helped.load(Ordering::Relaxed)));
        });
        Ok(())
    }));
    // Other tests may keep the shared workers busy for a while.
    let mut workspace = Workspace::new().threads(2);
    let x = random((8, 2), 1);
    assert!((0..60).any(|_| net.predict_with(&mut workspace, &x).unwrap().sum() == 16.0));
}

#[test]
fn a_warm_prediction_asks_for_no_shape() {
    let layer = filling(1.0);
    let calls = Arc::clone(&layer.shape_calls);
    let net = network(layer);
    let mut workspace = Workspace::new();
    let x = random((3, 2), 1);
    net.predict_with(&mut workspace, &x).unwrap();
    let cold = calls.load(Ordering::Relaxed);
    net.predict_with(&mut workspace, &x).unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), cold);
}

#[test]
fn a_product_whose_operands_or_result_do_not_fit_is_an_error() {
    let squared = scripted(|pass| {
        let x = pass.node.input(0).matrix();
        pass.write_tiles(Product::new(NoTrans, NoTrans, x, x), |tile, y| tile.write(0.0, y))
    });
    let square = squared.apply(&[&array![[1.0, 2.0], [3.0, 4.0]]]).unwrap();
    assert_eq!(square, array![[7.0, 10.0], [15.0, 22.0]].into_dyn());
    assert_refused(squared.apply(&[&random((3, 2), 1)]), &["product", "op(B) (3, 2)"]);

    let gram = scripted(|pass| {
        let x = pass.node.input(0).matrix();
        let product = Product::new(NoTrans, NoTrans, x, x.transposed());
        pass.parallel().multiply(product, &mut *pass.output)
    });
    assert_refused(gram.apply(&[&random((3, 2), 1)]), &["product", "6 values"]);
}

#[test]
fn an_infinity_is_an_overflow_only_where_the_layer_promises_finite_values() {
    let predict = |properties| {
        network(Scripted { properties, ..filling(f32::NEG_INFINITY) }).predict(&random((1, 2), 1))
    };
    assert!(predict(Properties::UNKNOWN).is_ok());
    assert!(predict(Properties::new().allows_infinity()).is_ok());
    assert_refused(predict(Properties::new()), &["inf"]);
}

#[derive(Serialize, Deserialize)]
struct Fill {
    value: f32,
}

impl LayerRecord for Fill {
    const NAME: &'static str = "tests.fill";

    fn into_layer(self) -> Result<impl Layer + Clone> {
        Ok(filling(self.value))
    }
}

#[derive(Serialize, Deserialize)]
struct Impostor;

impl LayerRecord for Impostor {
    const NAME: &'static str = "relu";

    fn into_layer(self) -> Result<impl Layer + Clone> {
        Ok(filling(0.0))
    }
}

#[test]
fn a_record_loads_once_it_is_registered_and_never_replaces_a_built_in() {
    assert_refused(network(filling(0.1)).to_bytes(), &["no record"]);
    let record = Record::new(&Fill { value: 0.1 }).ok();
    let file = network(Scripted { record, ..filling(0.1) }).to_bytes().unwrap();
    assert_refused(Network::from_bytes(&file), &["layer `0`", "`tests.fill`", "register_record"]);
    register_record::<Fill>().unwrap();
    let loaded = Network::from_bytes(&file).unwrap();
    assert_eq!(loaded.predict(&random((1, 2), 1)).unwrap().sum(), 0.2);
    assert_refused(register_record::<Impostor>(), &["relu", "built in"]);
}
