"""Writes the messages that the importer reads, from the schema in the `onnx` package.

Usage: python scripts/generate-onnx-messages.py > src/io/onnx_import/file/messages.rs
"""

from typing import Any

import onnx

# Protobuf skips the fields that are left out here.
FIELDS = {
    onnx.ModelProto: "graph opset_import",
    onnx.OperatorSetIdProto: "domain version",
    onnx.GraphProto: "node initializer sparse_initializer input output",
    onnx.NodeProto: "input output name op_type domain attribute",
    onnx.AttributeProto: "name type f i s t g floats ints strings",
    onnx.TensorProto: "dims data_type name raw_data float_data int32_data int64_data double_data "
    "uint64_data external_data data_location",
    onnx.StringStringEntryProto: "key value",
    onnx.ValueInfoProto: "name type",
    onnx.TypeProto: "tensor_type",
    onnx.TypeProto.Tensor: "elem_type shape",
    onnx.TensorShapeProto: "dim",
    onnx.TensorShapeProto.Dimension: "dim_value dim_param",
}

HEADER = f"""\
//! The messages of ONNX {onnx.__version__}'s schema, as far as the importer reads them.
//!
//! `scripts/generate-onnx-messages.py` writes this file. A message within another stays encoded, so
//! that its reader can limit their number and depth before they take any memory.

use prost::Message;
use prost::bytes::Bytes;"""


def types(field: Any) -> tuple[str, str]:
    """Returns a field's type for prost, and in Rust."""
    encoded = ('bytes = "bytes"', "Bytes")
    return {
        field.TYPE_MESSAGE: encoded,
        field.TYPE_BYTES: encoded,
        field.TYPE_STRING: ("string", "String"),
        field.TYPE_FLOAT: ("float", "f32"),
        field.TYPE_DOUBLE: ("double", "f64"),
        field.TYPE_ENUM: ("int32", "i32"),
        field.TYPE_INT32: ("int32", "i32"),
        field.TYPE_INT64: ("int64", "i64"),
        field.TYPE_UINT64: ("uint64", "u64"),
    }[field.type]


def print_field(field: Any) -> None:
    encoding, rust = types(field)
    label, container = ("repeated", "Vec") if field.is_repeated else ("optional", "Option")
    if field.message_type:
        print(f"    /// `{field.message_type.name}`")
    print(f"    #[prost({encoding}, {label}, tag = {field.number})]")
    print(f"    pub {'r#type' if field.name == 'type' else field.name}: {container}<{rust}>,")


def main() -> None:
    print(HEADER)
    for message, names in FIELDS.items():
        print(f"\n#[derive(Message)]\npub struct {message.DESCRIPTOR.name} {{")
        for name in names.split():
            print_field(message.DESCRIPTOR.fields_by_name[name])
        print("}")


if __name__ == "__main__":
    main()
