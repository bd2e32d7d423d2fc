//! The scaling of pixels, which a model of pictures takes from its folder and gives back to it.

use gemmnet::data::Pixels;
use gemmnet::ndarray::Array4;
use gemmnet::{Network, models};
use serde_json::json;

use crate::common::{assert_close, random};
use crate::folders::{fixture, read_json, with_settings};
use crate::tiny::load;

fn bytes() -> Array4<u8> {
    random((2, 3, 32, 32), 1).mapv(|value| (128.0 + 127.0 * value) as u8)
}

#[track_caller]
fn assert_scales_bytes(net: &Network, mean: [f32; 3], deviation: [f32; 3]) {
    let bytes = bytes();
    let scaled = Array4::from_shape_fn(bytes.dim(), |at| {
        (f32::from(bytes[at]) / 255.0 - mean[at.1]) / deviation[at.1]
    });
    assert_close("logits", &net.predict(&bytes).unwrap(), &net.predict(&scaled).unwrap(), 1e-5);
}

#[test]
fn bytes_are_scaled_as_the_configuration_says() {
    assert_scales_bytes(&load("resnet-basic"), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    let settings = json!({"pretrained_cfg": {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.25]}});
    let net = models::load(with_settings("resnet-basic", settings)).unwrap();
    assert_scales_bytes(&net, [0.1, 0.2, 0.3], [0.5, 0.5, 0.25]);
}

#[test]
fn another_scaling_is_saved_where_timm_reads_it() {
    let mut net = load("resnet-basic");
    net.set_pixel_scaling("pixel_values", &[0.0], &[1.0]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    models::save(&net, &folder).unwrap();

    let reloaded = models::load(&folder).unwrap();
    assert_scales_bytes(&reloaded, [0.0; 3], [1.0; 3]);
    assert_eq!(reloaded.predict(&Pixels::new(bytes())).unwrap(), net.predict(&bytes()).unwrap());
    let mut expected = read_json(fixture("resnet-basic/config.json"));
    expected["pretrained_cfg"]["mean"] = json!([0.0, 0.0, 0.0]);
    expected["pretrained_cfg"]["std"] = json!([1.0, 1.0, 1.0]);
    assert_eq!(read_json(folder.path().join("config.json")), expected);
}
